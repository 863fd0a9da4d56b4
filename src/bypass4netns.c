/* bypass4netns: supervises the containers that OCI runtimes hand over. This file reads its flags.
 */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

#include "common/cli.h"
#include "daemon.h"
#include "worker.h"

static int check_fd(const char *flag, const char *text)
{
	guint64 fd;

	if (!text || g_str_equal(text, "-1"))
		return -1;
	if (!g_ascii_string_to_unsigned(text, 10, 0, G_MAXINT, &fd, NULL))
		cli_die(EXIT_USAGE, "bad %s '%s': it is not a descriptor's number", flag, text);
	if (fcntl((int)fd, F_GETFD) < 0)
		cli_die(EXIT_USAGE, "bad %s '%s': no such descriptor is open", flag, text);
	return (int)fd;
}

/* It is written only once the listener is ours, since it may be a live daemon's. */
static void check_pid_file(const char *path)
{
	g_autofree char *folder = path ? g_path_get_dirname(path) : NULL;

	if (path && access(path, W_OK) < 0 && (errno != ENOENT || access(folder, W_OK) < 0))
		cli_die(EXIT_USAGE, "bad --pid-file '%s': %s", path, g_strerror(errno));
}

static void read_flags(struct options *options, int argc, char **argv)
{
	g_autofree char *listener = NULL, *ready_fd = NULL, *exit_fd = NULL, *log_file = NULL;
	const GOptionEntry entries[] = {
		{ "listener", 0, 0, G_OPTION_ARG_FILENAME, (void *)&listener,
		  "Where runtimes connect (default $XDG_RUNTIME_DIR/bypass4netns.sock)", "PATH" },
		{ "socket", 0, G_OPTION_FLAG_HIDDEN, G_OPTION_ARG_FILENAME, (void *)&listener },
		{ "publish", 'p', 0, G_OPTION_ARG_FILENAME_ARRAY, (void *)&options->publish,
		  CLI_PUBLISH_HELP },
		{ "ignore", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, (void *)&options->ignore,
		  CLI_IGNORE_HELP },
		{ "ignore-bind", 0, 0, G_OPTION_ARG_NONE, &options->ignore_bind,
		  "Leave published ports to the engine", NULL },
		{ "strict", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, (void *)&options->strict,
		  CLI_STRICT_HELP },
		{ "ready-fd", 0, 0, G_OPTION_ARG_FILENAME, (void *)&ready_fd,
		  "Write a byte here once runtimes can connect", "FD" },
		{ "exit-fd", 0, 0, G_OPTION_ARG_FILENAME, (void *)&exit_fd,
		  "Exit when this reaches its end", "FD" },
		{ "pid-file", 0, 0, G_OPTION_ARG_FILENAME, (void *)&options->pid_file,
		  "Write the serving process's id here", "FILE" },
		{ "log-file", 0, 0, G_OPTION_ARG_FILENAME, (void *)&log_file,
		  "Append messages here instead of to stderr", "FILE" },
		{ "debug", 0, 0, G_OPTION_ARG_NONE, &options->debug, "Log each decision", NULL },
		{ 0 },
	};
	GOptionContext *parser = g_option_context_new(NULL);

	g_option_context_set_summary(parser,
				     "Gives rootless containers' TCP sockets the host's speed.");
	g_option_context_set_description(parser,
					 "See bypass4netns(1) and bypass4netns-security(7).");
	g_option_context_add_main_entries(parser, entries, NULL);
	cli_parse(parser, &argc, &argv);
	if (argc > 1)
		cli_die(EXIT_USAGE, "unexpected argument '%s'; see --help", argv[1]);
	if (!listener)
		listener = cli_default_listener();
	options->listener = cli_check_listener(listener);
	options->ready_fd = check_fd("--ready-fd", ready_fd);
	options->exit_fd = check_fd("--exit-fd", exit_fd);
	check_pid_file(options->pid_file);
	options->log_fd = log_file ? cli_log_to(log_file) : -1;
	if (log_file && options->log_fd < 0)
		cli_die(EXIT_USAGE, "bad --log-file '%s': %s", log_file,
			g_strerror(-options->log_fd));
}

int main(int argc, char **argv)
{
	static struct options options;

	g_set_prgname("bypass4netns");
	read_flags(&options, argc, argv);
	signal(SIGHUP, SIG_IGN);
	signal(SIGPIPE, SIG_IGN);
	cli_raise_file_limit();
	worker_run(&options, NULL, -1);
	return 0;
}
