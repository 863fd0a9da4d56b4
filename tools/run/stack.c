/* The user-space network stack, which carries whatever is not switched. */
#include "stack.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/cli.h"
#include "common/fd.h"
#include "common/passing.h"

enum { PATIENCE_MS = 10000, READY_FD = 3 };

static const char *const programs[] = { "none", "slirp4netns", "pasta" };

struct launch {
	enum stack stack;
	GPtrArray *argv;
	char *file; /* slirp4netns's API socket, or pasta's pid file */
	int output, ready[2];
	pid_t pid;
};

enum stack stack_choose(const char *name)
{
	bool automatic = !name || g_str_equal(name, "auto");

	if (!automatic && g_str_equal(name, programs[STACK_NONE]))
		return STACK_NONE;
	for (enum stack stack = STACK_SLIRP4NETNS; stack <= STACK_PASTA; stack++) {
		g_autofree char *path = g_find_program_in_path(programs[stack]);

		if (!automatic && !g_str_equal(name, programs[stack]))
			continue;
		if (path)
			return stack;
		if (!automatic)
			cli_die(EXIT_OWN_FAILURE, "--network=%s: it is not installed", name);
	}
	if (!automatic)
		cli_die(EXIT_USAGE, "bad --network '%s': expected auto, slirp4netns, pasta or none",
			name);
	cli_die(EXIT_OWN_FAILURE,
		"neither slirp4netns nor pasta is installed: install one, or use --standalone");
}

static void add_words(GPtrArray *argv, const char *words)
{
	g_auto(GStrv) split = g_strsplit(words, " ", -1);

	for (GStrv word = split; *word; word++)
		g_ptr_array_add(argv, g_strdup(*word));
}

static void compose_slirp4netns(struct launch *launch, pid_t target, const GArray *forwards)
{
	add_words(launch->argv, "slirp4netns --configure --mtu=65520 --disable-host-loopback "
				"--enable-ipv6 --ready-fd=3");
	if (forwards->len)
		g_ptr_array_add(launch->argv, g_strconcat("--api-socket=", launch->file, NULL));
	g_ptr_array_add(launch->argv, g_strdup_printf("%d", target));
	add_words(launch->argv, "tap0");
}

static void compose_pasta(struct launch *launch, pid_t target, const GArray *forwards)
{
	static const char *const flags[] = { "-t", "-u" };
	bool used[G_N_ELEMENTS(flags)] = { false };

	add_words(launch->argv,
		  "pasta --foreground --config-net --no-map-gw --dns-forward " PASTA_DNS
		  " -T none -U none");
	if (geteuid() == 0)
		add_words(launch->argv, "--runas 0");
	for (guint i = 0; i < forwards->len; i++) {
		const struct forward *forward = &g_array_index(forwards, struct forward, i);

		add_words(launch->argv, flags[forward->udp]);
		used[forward->udp] = true;
		g_ptr_array_add(launch->argv,
				g_strdup_printf("%s%s%u:%u", forward->address,
						*forward->address ? "/" : "", forward->host_port,
						forward->container_port));
	}
	for (size_t i = 0; i < G_N_ELEMENTS(flags); i++)
		if (!used[i])
			add_words(launch->argv, i ? "-u none" : "-t none");
	g_ptr_array_add(launch->argv, g_strconcat("--pid=", launch->file, NULL));
	g_ptr_array_add(launch->argv, g_strdup_printf("%d", target));
}

/* In a session of its own, the stack is out of reach of the terminal's signals. */
static G_NORETURN void execute(const struct launch *launch)
{
	int nothing = open("/dev/null", O_RDONLY),
	    ready = fcntl(launch->ready[1], F_DUPFD, READY_FD + 1);
	sigset_t none;

	setsid();
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	signal(SIGPIPE, SIG_DFL);
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	dup2(nothing, STDIN_FILENO);
	dup2(launch->output, STDOUT_FILENO);
	dup2(launch->output, STDERR_FILENO);
	dup2(ready, READY_FD);
	closefrom(READY_FD + 1);
	execvp(launch->argv->pdata[0], (char **)launch->argv->pdata);
	cli_die(EXIT_NOT_FOUND, "%s", g_strerror(errno));
}

/* pasta has no ready descriptor, but writes its pid file last. */
static bool await_ready(struct launch *launch)
{
	struct stat status;
	char byte;

	if (launch->stack == STACK_SLIRP4NETNS)
		return fd_wait(launch->ready[0], PATIENCE_MS / 1000) &&
		       read(launch->ready[0], &byte, 1) == 1;
	for (int waited = 0; waited < PATIENCE_MS; waited++) {
		siginfo_t ended = { 0 };

		if (stat(launch->file, &status) == 0 && status.st_size > 0)
			return true;
		if (waitid(P_PID, (id_t)launch->pid, &ended, WEXITED | WNOHANG | WNOWAIT) < 0 ||
		    ended.si_pid)
			break;
		g_usleep(1000);
	}
	return false;
}

static bool ask_to_forward(const char *api, const struct forward *forward)
{
	g_autofree char *request = g_strdup_printf(
		"{\"execute\": \"add_hostfwd\", \"arguments\": {\"proto\": \"%s\", "
		"\"host_addr\": \"%s\", \"host_port\": %u, \"guest_port\": %u}}",
		forward->udp ? "udp" : "tcp", *forward->address ? forward->address : "0.0.0.0",
		forward->host_port, forward->container_port);
	auto_fd fd = passing_connect(api, SOCK_STREAM);
	char answer[256] = "";

	if (passing_send(fd, request, -1) == 0 && shutdown(fd, SHUT_WR) == 0)
		recv(fd, answer, sizeof(answer) - 1, MSG_WAITALL);
	return strstr(answer, "\"return\"") != NULL;
}

/* Returns NULL, or a new string that says what went wrong. */
static char *launch_stack(struct launch *launch, const GArray *forwards)
{
	char said[512] = "";

	launch->output = memfd_create("stack-output", MFD_CLOEXEC);
	launch->pid = launch->output < 0 || pipe2(launch->ready, O_CLOEXEC) < 0 ? -1 : fork();
	if (launch->pid < 0)
		return g_strdup(g_strerror(errno));
	if (launch->pid == 0)
		execute(launch);
	close(launch->ready[1]);
	if (!await_ready(launch)) {
		G_GNUC_UNUSED ssize_t length = pread(launch->output, said, sizeof(said) - 1, 0);

		if (access("/dev/net/tun", R_OK | W_OK) < 0)
			return g_strdup_printf("/dev/net/tun: %s", g_strerror(errno));
		return g_strdup(*said ? g_strstrip(g_strdelimit(said, "\n", ' ')) :
					"it did not answer");
	}
	for (guint i = 0; launch->stack == STACK_SLIRP4NETNS && i < forwards->len; i++) {
		const struct forward *forward = &g_array_index(forwards, struct forward, i);

		if (!ask_to_forward(launch->file, forward))
			return g_strdup_printf(
				"it cannot forward port %u (it has no IPv6 forwarding)",
				forward->host_port);
	}
	return NULL;
}

pid_t stack_start(enum stack stack, pid_t target, const GArray *forwards)
{
	g_autoptr(GPtrArray) argv = g_ptr_array_new_with_free_func(g_free);
	g_autoptr(GError) error = NULL;
	g_autofree char *folder = g_dir_make_tmp("b4ns-run.XXXXXX", &error);
	g_autofree char *file = g_build_filename(folder, programs[stack], NULL), *problem = NULL;
	struct launch launch = { stack, argv, file, .output = -1, .ready = { -1, -1 } };

	if (!folder)
		cli_die(EXIT_OWN_FAILURE, "%s", error->message);
	if (stack == STACK_PASTA)
		compose_pasta(&launch, target, forwards);
	else
		compose_slirp4netns(&launch, target, forwards);
	g_ptr_array_add(argv, NULL);
	problem = launch_stack(&launch, forwards);
	unlink(file);
	rmdir(folder);
	if (problem)
		cli_die(EXIT_OWN_FAILURE, "cannot start %s: %s", programs[stack], problem);
	close(launch.output);
	close(launch.ready[0]);
	return launch.pid;
}
