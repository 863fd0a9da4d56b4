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

static void compose_slirp4netns(GString *line, const char *file, pid_t target,
				const GArray *forwards)
{
	g_string_assign(line, "slirp4netns --configure --mtu=65520 --disable-host-loopback "
			      "--enable-ipv6 --ready-fd=3");
	if (forwards->len)
		g_string_append_printf(line, " --api-socket=%s", file);
	g_string_append_printf(line, " %d tap0", target);
}

static void compose_pasta(GString *line, const char *file, pid_t target, const GArray *forwards)
{
	g_string_assign(line, "pasta --foreground --config-net --no-map-gw --dns-forward " PASTA_DNS
			      " -T none -U none");
	if (geteuid() == 0)
		g_string_append(line, " --runas 0");
	for (guint i = 0; i < forwards->len; i++) {
		const struct forward *forward = &g_array_index(forwards, struct forward, i);

		g_string_append_printf(line, " %s %s%s%u:%u", forward->udp ? "-u" : "-t",
				       forward->address, *forward->address ? "/" : "",
				       forward->host_port, forward->container_port);
	}
	g_string_append_printf(line, "%s%s --pid=%s %d",
			       strstr(line->str, " -t ") ? "" : " -t none",
			       strstr(line->str, " -u ") ? "" : " -u none", file, target);
}

/* In a session of its own, the stack is out of reach of the terminal's signals. */
static void detach(G_GNUC_UNUSED void *data)
{
	sigset_t none;

	setsid();
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	signal(SIGPIPE, SIG_DFL);
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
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
static char *launch_stack(struct launch *launch, const char *line, const GArray *forwards)
{
	g_autoptr(GError) error = NULL;
	g_auto(GStrv) argv = NULL;
	char said[512] = "";

	launch->output = memfd_create("stack-output", MFD_CLOEXEC);
	if (launch->output < 0 || pipe2(launch->ready, O_CLOEXEC) < 0)
		return g_strdup(g_strerror(errno));
	if (!g_shell_parse_argv(line, NULL, &argv, &error) ||
	    !g_spawn_async_with_pipes_and_fds(NULL, (const char *const *)argv, NULL,
					      G_SPAWN_SEARCH_PATH | G_SPAWN_DO_NOT_REAP_CHILD,
					      detach, NULL, -1, launch->output, launch->output,
					      &launch->ready[1], &(int){ READY_FD }, 1,
					      &launch->pid, NULL, NULL, NULL, &error))
		return g_strdup(error->message);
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
	g_autoptr(GString) line = g_string_new(NULL);
	g_autoptr(GError) error = NULL;
	g_autofree char *folder = g_dir_make_tmp("b4ns-run.XXXXXX", &error);
	g_autofree char *file = g_build_filename(folder, programs[stack], NULL), *problem = NULL;
	g_autofree char *quoted = g_shell_quote(file);
	struct launch launch = { stack, file, .output = -1, .ready = { -1, -1 } };

	if (!folder)
		cli_die(EXIT_OWN_FAILURE, "%s", error->message);
	if (stack == STACK_PASTA)
		compose_pasta(line, quoted, target, forwards);
	else
		compose_slirp4netns(line, quoted, target, forwards);
	problem = launch_stack(&launch, line->str, forwards);
	unlink(file);
	rmdir(folder);
	if (problem)
		cli_die(EXIT_OWN_FAILURE, "cannot start %s: %s", programs[stack], problem);
	close(launch.output);
	close(launch.ready[0]);
	return launch.pid;
}
