/* b4ns-run: runs a command in a network namespace of its own, with the library as its supervisor.
 */
#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/cli.h"
#include "common/passing.h"
#include "common/process.h"
#include "inside.h"
#include "stack.h"

enum { GIVEN_NUMBERS = 64 };

static struct {
	GStrv publish, ignore, strict, udp, deny, allow, service, redirect;
	char *network;
	gboolean default_deny, standalone, no_switch, debug;
} flags;

struct launcher {
	struct b4ns_context *context;
	struct b4ns_config *config;
	pid_t reaper, stack;
	int link, signals;
	int command; /* a pidfd */
};

static void check_flags(const struct plan *plan)
{
	if (flags.standalone && plan->stack != STACK_NONE)
		cli_die(EXIT_USAGE, "--standalone is in place of --network=%s", flags.network);
	if (flags.no_switch && (flags.standalone || flags.deny || flags.default_deny ||
				flags.service || flags.redirect))
		cli_die(EXIT_USAGE,
			"with --no-switch there is no supervisor, which --standalone, rules, services and redirects need");
	if (flags.publish && plan->stack == STACK_NONE && !flags.standalone)
		cli_die(EXIT_USAGE,
			"cannot publish '%s': with --network=none the command is offline",
			*flags.publish);
}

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
		{ "udp", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, (void *)&flags.udp, CLI_UDP_HELP },
		{ "standalone", 0, 0, G_OPTION_ARG_NONE, &flags.standalone, CLI_STANDALONE_HELP },
		{ "deny", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, (void *)&flags.deny, CLI_DENY_HELP },
		{ "allow", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, (void *)&flags.allow,
		  CLI_ALLOW_HELP },
		{ "default-deny", 0, 0, G_OPTION_ARG_NONE, &flags.default_deny,
		  CLI_DEFAULT_DENY_HELP },
		{ "service", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, (void *)&flags.service,
		  CLI_SERVICE_HELP },
		{ "redirect", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, (void *)&flags.redirect,
		  CLI_REDIRECT_HELP },
		{ "debug", 0, 0, G_OPTION_ARG_NONE, &flags.debug, "Log each decision", NULL },
		{ 0 },
	};
	GOptionContext *parser = g_option_context_new("[--] COMMAND [ARGUMENT...]");
	struct plan plan;

	g_option_context_set_summary(
		parser, "Runs a command in a rootless network namespace, at the host's speed.");
	g_option_context_set_description(parser, CLI_UDP_WARNING "See b4ns-run(1).");
	g_option_context_add_main_entries(parser, entries, NULL);
	cli_parse(parser, &argc, &argv);
	plan.command = run_find_command(argv);
	plan.stack = stack_choose(
		flags.standalone && (!flags.network || g_str_equal(flags.network, "auto")) ?
			"none" :
			flags.network);
	plan.switching = !flags.no_switch &&
			 (plan.stack != STACK_NONE || flags.standalone || flags.redirect);
	check_flags(&plan);
	return plan;
}

/*
 * The library carries an epoll entry over to a switched socket without a fork only if it has the
 * command's descriptor number to itself. So it gets the low numbers, before anything else can.
 */
static void make_context(struct launcher *launcher)
{
	int link, numbers[GIVEN_NUMBERS], fd;
	size_t count = 0;

	cli_raise_file_limit();
	link = sysconf(_SC_OPEN_MAX) < 16L * GIVEN_NUMBERS ?
		       -1 :
		       fcntl(launcher->link, F_DUPFD_CLOEXEC, GIVEN_NUMBERS);
	if (link >= 0) {
		close(launcher->link);
		launcher->link = link;
		while (count < GIVEN_NUMBERS && (fd = open("/", O_PATH | O_CLOEXEC)) >= 0)
			numbers[count++] = fd;
	}
	launcher->context = cli_new_context(EXIT_OWN_FAILURE);
	for (size_t i = 0; i < count; i++)
		b4ns_context_give_fd(launcher->context, numbers[i]);
	b4ns_context_set_alarm(launcher->context, SIGRTMAX);
}

static void configure(struct launcher *launcher)
{
	static char *const yes[] = { "true", NULL };
	const struct {
		const char *key;
		char *const *values;
	} settings[] = {
		{ "strict", flags.strict },
		{ "ignore", flags.ignore },
		{ "udp", flags.udp },
		{ "standalone", flags.standalone ? yes : NULL },
		{ "deny", flags.deny },
		{ "allow", flags.allow },
		{ "default-deny", flags.default_deny ? yes : NULL },
		{ "service", flags.service },
		{ "redirect", flags.redirect },
		{ "tcp-traps", flags.redirect ? yes : NULL },
		{ "publish", flags.publish },
	};

	b4ns_context_set_log(launcher->context, flags.debug ? B4NS_LOG_DEBUG : B4NS_LOG_WARNING,
			     cli_log, NULL);
	launcher->config = b4ns_config_new(launcher->context, NULL);
	for (size_t i = 0; i < G_N_ELEMENTS(settings); i++)
		cli_configure(launcher->config, settings[i].key, settings[i].values,
			      EXIT_OWN_FAILURE);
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
	int protocol;

	for (size_t i = 0; (protocol = b4ns_config_get_port(launcher->config, i, &host.storage,
							    &forward.container_port)) >= 0;
	     i++) {
		forward.udp = protocol == IPPROTO_UDP;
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

/* If there is no answer, the other side has said why. */
static void ask(const struct launcher *launcher, const char *word, int fd, void *answer,
		size_t size)
{
	if (passing_send(launcher->link, word, fd) < 0 ||
	    recv(launcher->link, answer, size, 0) <= 0)
		_exit(EXIT_OWN_FAILURE);
}

static void attach(struct launcher *launcher, const struct started *command)
{
	int notify_fd = process_fetch_fd(command->pid, command->notify_fd);
	int result = notify_fd < 0 ? -errno :
				     b4ns_container_attach(launcher->context, launcher->config,
							   notify_fd, command->pid, 0, NULL);

	if (result < 0)
		cli_die(EXIT_OWN_FAILURE, "cannot supervise the command: %s", g_strerror(-result));
	close(notify_fd);
}

static void start(struct launcher *launcher, const struct plan *plan)
{
	g_autoptr(GArray) forwards = g_array_new(FALSE, FALSE, sizeof(struct forward));
	struct started command;
	char word[16];
	int stack = -1;

	g_snprintf(word, sizeof(word), "%u", b4ns_config_fit_traps(launcher->config));
	if (!plan->switching)
		release_ports(launcher, forwards);
	launcher->signals = run_watch_signals();
	signal(SIGPIPE, SIG_IGN);
	ask(launcher, word, -1, word, sizeof(word));
	if (plan->stack != STACK_NONE) {
		launcher->stack = stack_start(plan->stack, launcher->reaper, forwards);
		stack = process_open(launcher->stack);
	}
	ask(launcher, "run", stack, &command, sizeof(command));
	launcher->command = process_open(command.pid);
	if (plan->switching)
		attach(launcher, &command);
	passing_send(launcher->link, "go", -1);
}

static int supervise(const struct launcher *launcher)
{
	struct signalfd_siginfo signal;
	int status;

	for (;;) {
		if (b4ns_context_run(launcher->context, launcher->signals) <= 0 ||
		    read(launcher->signals, &signal, sizeof(signal)) < 0)
			continue;
		if (signal.ssi_signo == SIGCHLD) {
			if (waitpid(launcher->reaper, &status, WNOHANG) > 0)
				return WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_OWN_FAILURE;
		} else if (run_is_for_command(&signal)) {
			process_signal(launcher->command, (int)signal.ssi_signo);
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
	make_context(&launcher);
	configure(&launcher);
	start(&launcher, &plan);
	status = supervise(&launcher);
	if (launcher.stack > 0 && kill(launcher.stack, SIGKILL) == 0)
		waitpid(launcher.stack, NULL, 0);
	b4ns_config_unref(launcher.config);
	b4ns_context_free(launcher.context);
	return status;
}
