/* b4ns-run: runs a command in a network namespace of its own, with the library as its supervisor.
 */
#include <arpa/inet.h>
#include <errno.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/cli.h"
#include "common/passing.h"
#include "common/turn.h"
#include "inside.h"
#include "stack.h"

static struct {
	GStrv publish, ignore, strict;
	char *network;
	gboolean no_switch, debug;
} flags;

struct launcher {
	struct b4ns_context *context;
	struct b4ns_config *config;
	pid_t reaper, stack;
	int link, signals;
	int command; /* a pidfd */
};

static struct plan read_flags(int argc, char **argv)
{
	const GOptionEntry entries[] = {
		{ "publish", 'p', 0, G_OPTION_ARG_FILENAME_ARRAY, (void *)&flags.publish,
		  CLI_PUBLISH_HELP },
		{ "network", 0, 0, G_OPTION_ARG_FILENAME, (void *)&flags.network,
		  "What carries the traffic that is not switched", "auto|slirp4netns|pasta|none" },
		{ "no-switch", 0, 0, G_OPTION_ARG_NONE, &flags.no_switch,
		  "Leave all traffic to the stack, for comparison", NULL },
		{ "ignore", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, (void *)&flags.ignore,
		  CLI_IGNORE_HELP },
		{ "strict", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, (void *)&flags.strict,
		  CLI_STRICT_HELP },
		{ "debug", 0, 0, G_OPTION_ARG_NONE, &flags.debug, "Log each decision", NULL },
		{ 0 },
	};
	GOptionContext *parser = g_option_context_new("[--] COMMAND [ARGUMENT...]");
	struct plan plan;

	g_option_context_set_summary(
		parser, "Runs a command in a rootless network namespace, at the host's speed.");
	g_option_context_set_description(parser, "See b4ns-run(1).");
	g_option_context_add_main_entries(parser, entries, NULL);
	cli_parse(parser, &argc, &argv);
	plan.command = argv + (argc > 1 && g_str_equal(argv[1], "--") ? 2 : 1);
	if (!*plan.command)
		cli_die(EXIT_USAGE, "no command was given; see --help");
	plan.stack = stack_choose(flags.network);
	plan.switching = !flags.no_switch && plan.stack != STACK_NONE;
	if (flags.publish && plan.stack == STACK_NONE)
		cli_die(EXIT_USAGE,
			"cannot publish '%s': with --network=none the command is offline",
			*flags.publish);
	return plan;
}

static void configure(struct launcher *launcher)
{
	cli_raise_file_limit();
	launcher->context = cli_new_context(EXIT_OWN_FAILURE);
	b4ns_context_set_log(launcher->context, flags.debug ? B4NS_LOG_DEBUG : B4NS_LOG_WARNING,
			     cli_log, NULL);
	launcher->config = b4ns_config_new(launcher->context, NULL);
	cli_configure(launcher->config, "strict", flags.strict, EXIT_OWN_FAILURE);
	cli_configure(launcher->config, "ignore", flags.ignore, EXIT_OWN_FAILURE);
	cli_configure(launcher->config, "publish", flags.publish, EXIT_OWN_FAILURE);
}

/* Gives the ports up, for the stack to forward. */
static void release_ports(struct launcher *launcher, GArray *forwards)
{
	union {
		struct sockaddr_storage storage;
		struct sockaddr_in in;
		struct sockaddr_in6 in6;
	} host;
	struct forward forward = { "" };

	for (size_t i = 0;
	     b4ns_config_get_port(launcher->config, i, &host.storage, &forward.container_port) == 0;
	     i++) {
		forward.host_port = ntohs(host.in.sin_port);
		*forward.address = '\0';
		if (host.storage.ss_family == AF_INET)
			inet_ntop(AF_INET, &host.in.sin_addr, forward.address, INET6_ADDRSTRLEN);
		else if (!IN6_IS_ADDR_UNSPECIFIED(&host.in6.sin6_addr))
			inet_ntop(AF_INET6, &host.in6.sin6_addr, forward.address, INET6_ADDRSTRLEN);
		g_array_append_val(forwards, forward);
	}
	g_clear_pointer(&launcher->config, b4ns_config_unref);
}

/* Returns the number in the answer. If there is none, the other side has said why. */
static pid_t ask(const struct launcher *launcher, const char *word, int fd, GArray *fds)
{
	char answer[16] = "";

	if (passing_send(launcher->link, word, fd) < 0 ||
	    passing_receive(launcher->link, answer, sizeof(answer) - 1, fds, 0) <= 0)
		_exit(EXIT_OWN_FAILURE);
	return (pid_t)g_ascii_strtoll(answer, NULL, 10);
}

static int watch_signals(void)
{
	static const int watched[] = { SIGCHLD, SIGHUP,	 SIGINT,  SIGQUIT,
				       SIGTERM, SIGUSR1, SIGUSR2, SIGWINCH };
	sigset_t set;

	sigemptyset(&set);
	for (size_t i = 0; i < G_N_ELEMENTS(watched); i++)
		sigaddset(&set, watched[i]);
	sigprocmask(SIG_BLOCK, &set, NULL);
	signal(SIGPIPE, SIG_IGN);
	return signalfd(-1, &set, SFD_CLOEXEC);
}

static void start(struct launcher *launcher, const struct plan *plan)
{
	g_autoptr(GArray) forwards = g_array_new(FALSE, FALSE, sizeof(struct forward));
	g_autoptr(GArray) fds = passing_new_fds();
	int stack = -1, result = 0;
	pid_t command;

	if (!plan->switching)
		release_ports(launcher, forwards);
	launcher->signals = watch_signals();
	ask(launcher, "make", -1, fds);
	if (plan->stack != STACK_NONE) {
		launcher->stack = stack_start(plan->stack, launcher->reaper, forwards);
		stack = (int)syscall(SYS_pidfd_open, launcher->stack, 0);
	}
	command = ask(launcher, "run", stack, fds);
	launcher->command = (int)syscall(SYS_pidfd_open, command, 0);
	if (fds->len)
		result = b4ns_container_attach(launcher->context, launcher->config,
					       g_array_index(fds, int, 0), command, 0, NULL);
	if (result < 0)
		cli_die(EXIT_OWN_FAILURE, "cannot supervise the command: %s", g_strerror(-result));
	passing_send(launcher->link, "go", -1);
}

static int supervise(const struct launcher *launcher)
{
	struct signalfd_siginfo signal;
	int status;

	for (;;) {
		if (!turn_take(launcher->context, launcher->signals) ||
		    read(launcher->signals, &signal, sizeof(signal)) < 0)
			continue;
		if (signal.ssi_signo == SIGCHLD) {
			if (waitpid(launcher->reaper, &status, WNOHANG) > 0)
				return WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_OWN_FAILURE;
		} else if (signal.ssi_code != SI_KERNEL ||
			   (signal.ssi_signo == SIGHUP && getsid(0) == getpid())) {
			/* The terminal's signals reach the command by themselves, but for a
			 * hang-up. */
			syscall(SYS_pidfd_send_signal, launcher->command, signal.ssi_signo, NULL,
				0);
		}
	}
}

int main(int argc, char **argv)
{
	struct launcher launcher = { 0 };
	struct plan plan;
	int status;

	g_set_prgname("b4ns-run");
	plan = read_flags(argc, argv);
	/* Ignored, it would have the kernel throw the exit status away. */
	signal(SIGCHLD, SIG_DFL);
	launcher.reaper = inside_fork(&plan, &launcher.link);
	configure(&launcher);
	start(&launcher, &plan);
	status = supervise(&launcher);
	turn_pause();
	if (launcher.stack > 0 && kill(launcher.stack, SIGKILL) == 0)
		waitpid(launcher.stack, NULL, 0);
	b4ns_config_unref(launcher.config);
	b4ns_context_free(launcher.context);
	return status;
}
