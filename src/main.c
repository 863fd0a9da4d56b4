/* The daemon's command line. The flags that are settings come from their table. */
#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <signal.h>
#include <unistd.h>

#include "base.h"
#include "common/cli.h"
#include "common/process.h"
#include "daemon.h"
#include "endpoint.h"
#include "numbers.h"
#include "settings.h"
#include "worker.h"

/* bypass4netnsd is the same daemon, under the name and on the socket that nerdctl looks for. */
#ifndef PROGRAM
#define PROGRAM "bypass4netns"
#endif

#if !GLIB_CHECK_VERSION(2, 76, 0)
/*
 * This GLib has an allocator of its own, which would keep what a large request needed. It can be
 * turned off only before its first use, and that is in a constructor of GObject's.
 */
static void use_malloc(void)
{
	G_GNUC_BEGIN_IGNORE_DEPRECATIONS
	g_slice_set_config(G_SLICE_CONFIG_ALWAYS_MALLOC, TRUE);
	G_GNUC_END_IGNORE_DEPRECATIONS
}

__attribute__((used, section(".preinit_array"))) static void (*const first)(void) = use_malloc;
#endif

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
static char *check_pid_file(char *path)
{
	if (!path || !*path) {
		g_free(path);
		return NULL;
	}
	if (!endpoint_can_write(path))
		cli_die(EXIT_USAGE, "bad --pid-file '%s': %s", path, g_strerror(errno));
	return path;
}

static int open_log_file(const char *path)
{
	int fd;

	if (!path || !*path)
		return -1;
	fd = cli_log_to(path);
	if (fd < 0)
		cli_die(EXIT_USAGE, "bad --log-file '%s': %s", path, g_strerror(-fd));
	return fd;
}

/* Not g_get_user_config_dir(), which without HOME would load the name services. */
static char *default_config_file(void)
{
	const char *folder = g_getenv("XDG_CONFIG_HOME"), *home = g_getenv("HOME");

	if (folder && *folder)
		return g_build_filename(folder, "bypass4netns/bypass4netns.conf", NULL);
	return home ? g_build_filename(home, ".config/bypass4netns/bypass4netns.conf", NULL) : NULL;
}

static gboolean take_setting(const char *flag, const char *value, void *settings,
			     G_GNUC_UNUSED GError **error)
{
	settings_add(settings, flag + strspn(flag, "-"), value ? value : "true", 0);
	return TRUE;
}

static GOptionGroup *new_settings_group(GArray *settings)
{
	GOptionGroup *group = g_option_group_new(NULL, NULL, NULL, settings, NULL);

	for (const struct key *key = settings_keys; key->name; key++) {
		int flags =
			G_OPTION_FLAG_FILENAME | (key->is_switch ? G_OPTION_FLAG_OPTIONAL_ARG : 0);
		const GOptionEntry entries[] = {
			{ key->name, g_str_equal(key->name, "publish") ? 'p' : 0, flags,
			  G_OPTION_ARG_CALLBACK, (void *)take_setting, key->help, key->value_name },
			{ 0 },
		};

		g_option_group_add_entries(group, entries);
	}
	return group;
}

static void read_flags(struct options *options, int argc, char **argv)
{
	g_autofree char *listener = NULL, *ready_fd = NULL, *exit_fd = NULL, *log_file = NULL;
	g_autofree char *unused = NULL;
	gboolean only_checks = FALSE, keeps_going = FALSE;
	g_autofree char *where =
		g_strdup_printf("The socket (default $XDG_RUNTIME_DIR/%s.sock)", g_get_prgname());
	const GOptionEntry entries[] = {
		{ "listener", 0, 0, G_OPTION_ARG_FILENAME, (void *)&listener, where, "PATH" },
		{ "socket", 0, 0, G_OPTION_ARG_FILENAME, (void *)&listener, "The same", "PATH" },
		{ "config", 0, 0, G_OPTION_ARG_FILENAME, (void *)&options->config_file,
		  "Read settings from here, and again on SIGHUP", "FILE" },
		{ "check", 0, 0, G_OPTION_ARG_NONE, &only_checks,
		  "Check the config file and the flags, and exit", NULL },
		{ "keep-going", 0, 0, G_OPTION_ARG_NONE, &keeps_going,
		  "Start even if the config file has a mistake", NULL },
		{ "ready-fd", 0, 0, G_OPTION_ARG_FILENAME, (void *)&ready_fd,
		  "Write a byte here once runtimes can connect", "FD" },
		{ "exit-fd", 0, 0, G_OPTION_ARG_FILENAME, (void *)&exit_fd,
		  "Exit when this reaches its end", "FD" },
		{ "pid-file", 0, 0, G_OPTION_ARG_FILENAME, (void *)&options->pid_file,
		  "Write the serving process's id here", "FILE" },
		{ "log-file", 0, 0, G_OPTION_ARG_FILENAME, (void *)&log_file,
		  "Append messages here instead of to stderr", "FILE" },
		{ "com-socket", 0, 0, G_OPTION_ARG_FILENAME, (void *)&unused,
		  "No effect: one process knows all its containers", "PATH" },
		{ "b4nn-executable", 0, 0, G_OPTION_ARG_FILENAME, (void *)&unused,
		  "No effect: one process serves all its containers", "FILE" },
		{ 0 },
	};
	GOptionContext *parser = g_option_context_new(NULL);
	bool same;

	options->settings = settings_new();
	g_option_context_set_summary(parser,
				     "Gives rootless containers' sockets the host's speed.");
	g_option_context_set_description(parser, CLI_UDP_WARNING
					 "A flag without a value also takes =true and =false.\n"
					 "See bypass4netns(1) and bypass4netns-security(7).");
	g_option_context_set_main_group(parser, new_settings_group(options->settings));
	g_option_context_add_main_entries(parser, entries, NULL);
	cli_parse(parser, &argc, &argv);
	if (argc > 1)
		cli_die(EXIT_USAGE, "unexpected argument '%s'; see --help", argv[1]);
	options->needs_config_file = options->config_file != NULL;
	if (!options->config_file)
		options->config_file = default_config_file();
	options->keeps_going = keeps_going;
	if (only_checks) {
		base_check(options, true);
		_exit(0);
	}
	if (!listener)
		listener = cli_socket_of(g_get_prgname());
	if (!listener)
		listener = cli_default_listener();
	options->listener = cli_check_listener(listener);
	options->ready_fd = check_fd("--ready-fd", ready_fd);
	options->exit_fd = check_fd("--exit-fd", exit_fd);
	if (options->exit_fd >= 0 && lseek(options->exit_fd, 0, SEEK_CUR) >= 0)
		cli_die(EXIT_USAGE, "bad --exit-fd '%s': it is not a pipe or a socket", exit_fd);
	cli_raise_file_limit();
	numbers_occupy();
	same = options->ready_fd == options->exit_fd;
	options->ready_fd = numbers_move_up(options->ready_fd);
	options->exit_fd = same ? options->ready_fd : numbers_move_up(options->exit_fd);
	options->pid_file = check_pid_file(options->pid_file);
	options->log_fd = open_log_file(log_file);
}

int main(int argc, char **argv)
{
	static struct options options;

	g_set_prgname(PROGRAM);
	/* Until the worker blocks it, and takes it as a call to reload. */
	signal(SIGHUP, SIG_IGN);
	signal(SIGPIPE, SIG_IGN);
	read_flags(&options, argc, argv);
	options.program = process_find_self();
#ifdef M_ARENA_MAX
	/* Each of malloc's arenas keeps memory of its own, and there is a thread for each
	 * container. */
	mallopt(M_ARENA_MAX, 4);
#endif
	worker_run(&options);
	return 0;
}
