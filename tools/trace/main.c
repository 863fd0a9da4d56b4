/* b4ns-trace: runs a command under the library, and tells the life of each of its sockets. */
#include <errno.h>
#include <sys/epoll.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/cli.h"
#include "follow.h"
#include "launch.h"
#include "report.h"

static struct {
	GStrv publish, set;
	char *network, *output;
	gboolean json, summary;
} flags;

struct session {
	struct launch launch;
	struct follower follower;
	int signals;
	int status; /* negative until the launcher has ended */
};

struct stop {
	pid_t tid;
	int status;
};

static char **read_flags(int argc, char **argv)
{
	const GOptionEntry entries[] = {
		{ "publish", 'p', 0, G_OPTION_ARG_FILENAME_ARRAY, (void *)&flags.publish,
		  CLI_PUBLISH_HELP },
		{ "set", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, (void *)&flags.set,
		  "Any other of a container's settings, such as ignore=10.0.0.0/8", "KEY=VALUE" },
		{ "network", 0, 0, G_OPTION_ARG_FILENAME, (void *)&flags.network,
		  "What carries the traffic that is not switched", "auto|slirp4netns|pasta|none" },
		{ "summary", 0, 0, G_OPTION_ARG_NONE, &flags.summary,
		  "Report only the patterns, not each socket", NULL },
		{ "json", 0, 0, G_OPTION_ARG_NONE, &flags.json, "Report in JSON", NULL },
		{ "output", 'o', 0, G_OPTION_ARG_FILENAME, (void *)&flags.output,
		  "Report here instead of to stderr; - is stdout", "FILE" },
		{ 0 },
	};
	GOptionContext *parser = g_option_context_new("[--] COMMAND [ARGUMENT...]");

	g_option_context_set_summary(
		parser, "Shows what a command does with its sockets, and which are switched.");
	g_option_context_set_description(parser, "See b4ns-trace(1).");
	g_option_context_add_main_entries(parser, entries, NULL);
	cli_parse(parser, &argc, &argv);
	return run_find_command(argv);
}

static struct b4ns_config *configure(struct b4ns_context *context)
{
	struct b4ns_config *config = b4ns_config_new(context, NULL);

	for (GStrv setting = flags.set; setting && *setting; setting++) {
		g_auto(GStrv) parts = g_strsplit(*setting, "=", 2);

		if (g_strv_length(parts) < 2)
			cli_die(EXIT_USAGE, "bad --set '%s': expected KEY=VALUE", *setting);
		cli_configure(config, parts[0], parts + 1, EXIT_OWN_FAILURE);
	}
	cli_configure(config, "publish", flags.publish, EXIT_OWN_FAILURE);
	return config;
}

static G_NORETURN void fail_to_write(void)
{
	cli_die(EXIT_OWN_FAILURE, "cannot write %s: %s", flags.output ? flags.output : "the report",
		g_strerror(errno));
}

/* Before the command runs, so that no run is for nothing. */
static FILE *open_output(void)
{
	FILE *out = stderr;

	if (flags.output)
		out = g_str_equal(flags.output, "-") ? stdout : fopen(flags.output, "we");
	if (!out)
		fail_to_write();
	return out;
}

static void start(struct session *session, char **command, struct b4ns_config *config)
{
	sigset_t before;
	int result;

	/* Ignored, it would have the kernel throw the exit status away. */
	signal(SIGCHLD, SIG_DFL);
	sigprocmask(SIG_SETMASK, NULL, &before);
	session->signals = run_watch_signals();
	session->launch =
		launch_begin(command, flags.network, b4ns_config_get_traps(config), &before);
	/* Only now, or the command would inherit these. */
	signal(SIGPIPE, SIG_IGN);
	cli_raise_file_limit();
	session->follower.notify_fd = session->launch.notify_fd;
	result = follow_begin(&session->follower, session->launch.command);
	if (result < 0)
		launch_fail_to_trace(-result);
	result = follow_attach(&session->follower, config, session->launch.command);
	if (result < 0)
		cli_die(EXIT_OWN_FAILURE, "cannot supervise the command: %s", g_strerror(-result));
	launch_release(&session->launch);
}

/*
 * All stops are collected before any thread goes on, or a busy one would starve the rest. Without
 * __WALL this sees every traced thread, and none of the library's helpers.
 */
static void take_stops(struct session *session)
{
	g_autoptr(GArray) stops = g_array_new(FALSE, FALSE, sizeof(struct stop));
	struct stop stop;

	while ((stop.tid = waitpid(-1, &stop.status, WNOHANG)) > 0)
		g_array_append_val(stops, stop);
	for (guint i = 0; i < stops->len; i++) {
		stop = g_array_index(stops, struct stop, i);
		if (stop.tid != session->launch.launcher)
			follow_step(&session->follower, stop.tid, stop.status);
		else
			session->status = run_get_exit_status(stop.status);
	}
}

static void take_signal(struct session *session)
{
	struct signalfd_siginfo signal;

	if (read(session->signals, &signal, sizeof(signal)) < 0)
		return;
	if (signal.ssi_signo == SIGCHLD)
		take_stops(session);
	else if (run_is_for_command(&signal))
		kill(session->launch.launcher, (int)signal.ssi_signo);
}

static void run(struct session *session)
{
	int sources[] = { session->signals, session->follower.notify_fd };
	int both = epoll_create1(EPOLL_CLOEXEC);
	struct epoll_event ready[G_N_ELEMENTS(sources)];

	for (size_t i = 0; i < G_N_ELEMENTS(sources); i++)
		if (epoll_ctl(both, EPOLL_CTL_ADD, sources[i],
			      &(struct epoll_event){ EPOLLIN, { .fd = sources[i] } }) < 0)
			cli_die(EXIT_OWN_FAILURE, "cannot wait: %s", g_strerror(errno));
	while (session->status < 0) {
		int count = b4ns_context_run(session->follower.context, both) > 0 ?
				    epoll_wait(both, ready, G_N_ELEMENTS(ready), 0) :
				    0;

		for (int i = 0; i < count; i++) {
			if (ready[i].data.fd == session->signals)
				take_signal(session);
			else if (ready[i].events & EPOLLHUP)
				epoll_ctl(both, EPOLL_CTL_DEL, ready[i].data.fd, NULL);
			else if (ready[i].events & EPOLLIN)
				follow_trap(&session->follower);
		}
	}
	close(both);
}

static void report(FILE *out, const struct follower *follower)
{
	static char buffer[BUFSIZ];

	setvbuf(out, buffer, _IOFBF, sizeof(buffer));
	if (flags.json)
		report_json(out, follower->ledger, flags.summary, follower->container);
	else
		report_text(out, follower->ledger, flags.summary);
	if ((fflush(out) != 0 || ferror(out)) && errno != EPIPE)
		fail_to_write();
}

int main(int argc, char **argv)
{
	struct session session = { .status = -1 };
	struct b4ns_config *config;
	char **command;
	FILE *out;

	g_set_prgname("b4ns-trace");
	launch_continue_inside(argv);
	command = read_flags(argc, argv);
	session.follower.context = cli_new_context(EXIT_OWN_FAILURE);
	b4ns_context_set_log(session.follower.context, B4NS_LOG_WARNING, cli_log, NULL);
	b4ns_context_set_alarm(session.follower.context, SIGRTMAX);
	config = configure(session.follower.context);
	out = open_output();
	session.follower.ledger = ledger_new();
	start(&session, command, config);
	run(&session);
	/* A command that could not be run has nothing to report. */
	if (session.follower.began)
		report(out, &session.follower);

	g_hash_table_unref(session.follower.tasks);
	ledger_free(session.follower.ledger);
	b4ns_container_unref(session.follower.container);
	b4ns_config_unref(config);
	b4ns_context_free(session.follower.context);
	return session.status;
}
