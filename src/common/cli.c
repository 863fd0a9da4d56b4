/* Flags, messages and exit statuses, the same in every program. */
#include "common/cli.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/un.h>
#include <unistd.h>

enum { LONGEST_MESSAGE = 1000 };

static const char *const labels[] = { "error: ", "warning: ", "", "debug: " };
static int log_file = -1;

static bool is_switch(const char *word)
{
	static const char *const switches[] = { "--debug",	"--no-switch",	  "--ignore-bind",
						"--standalone", "--default-deny", "--tcp-traps",
						"--json",	"--summary",	  NULL };

	return g_strv_contains(switches, word);
}

/*
 * GOption knows only "-p VALUE". "-p=VALUE" is the Go implementation's, "-pVALUE" getopt's. And it
 * would take a command that follows --udp for the level.
 */
static void spell_out(char **argv)
{
	static GStringChunk *kept;

	for (argv++; *argv && !g_str_equal(*argv, "--"); argv++) {
		g_autofree char *lengthened = NULL;

		/* The first word that is neither a flag nor a flag's value may start a command. */
		if (**argv != '-' &&
		    (*argv[-1] != '-' || strchr(argv[-1], '=') || is_switch(argv[-1])))
			break;
		if (g_str_equal(*argv, "--udp") && g_strcmp0(argv[1], "all") != 0)
			*argv = "--udp=true";
		/* "-p VALUE" in one word is another flag's value. */
		if (!g_str_has_prefix(*argv, "-p") || !(*argv)[2] || (*argv)[2] == ' ')
			continue;
		lengthened = g_strconcat("--publish=", *argv + ((*argv)[2] == '=' ? 3 : 2), NULL);
		kept = kept ? kept : g_string_chunk_new(64);
		*argv = g_string_chunk_insert(kept, lengthened);
	}
}

void cli_parse_anywhere(GOptionContext *parser, int *argc, char ***argv)
{
	static gboolean version;
	static const GOptionEntry entries[] = {
		{ "version", 0, 0, G_OPTION_ARG_NONE, &version, "Show the version", NULL },
		{ 0 },
	};
	g_autoptr(GError) error = NULL;

	g_option_context_add_main_entries(parser, entries, NULL);
	if (!g_option_context_parse(parser, argc, argv, &error))
		cli_die(EXIT_USAGE, "%s; see --help", error->message);
	g_option_context_free(parser);
	if (version) {
		printf("%s %s\n", g_get_prgname(), b4ns_version());
		exit(EXIT_SUCCESS);
	}
}

void cli_parse(GOptionContext *parser, int *argc, char ***argv)
{
	g_option_context_set_strict_posix(parser, TRUE);
	spell_out(*argv);
	cli_parse_anywhere(parser, argc, argv);
}

void cli_configure(struct b4ns_config *config, const char *key, char *const *values, int failure)
{
	for (; values && *values; values++) {
		int result = b4ns_config_set(config, key, *values);

		if (result < 0)
			cli_die(result == -EINVAL ? EXIT_USAGE : failure, "%s",
				b4ns_config_get_error(config));
	}
}

struct b4ns_context *cli_new_context(int failure)
{
	struct b4ns_context *context;
	int result = b4ns_context_new(&context);

	if (result == -ENOSYS && b4ns_missing_feature())
		cli_die(failure, "this system lacks %s", b4ns_missing_feature());
	if (result < 0)
		cli_die(failure, "cannot start: %s", g_strerror(-result));
	return context;
}

int cli_log_to(const char *path)
{
	log_file = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NOCTTY, 0600);
	return log_file < 0 ? -errno : log_file;
}

char *cli_escape_controls(const char *text, const char *format)
{
	g_autofree char *valid = g_utf8_make_valid(text, -1);
	GString *escaped = g_string_new(NULL);

	for (const char *at = valid; *at; at = g_utf8_next_char(at)) {
		gunichar character = g_utf8_get_char(at);

		if (g_unichar_iscntrl(character))
			g_string_append_printf(escaped, format, character);
		else
			g_string_append_unichar(escaped, character);
	}
	return g_string_free(escaped, FALSE);
}

char *cli_printable(const char *text)
{
	return cli_escape_controls(text, "\\x%02x");
}

/* A long value is cut in the middle, since the cause comes after it. */
static void write_line(int fd, const char *prefix, const char *message)
{
	g_autofree char *text = cli_printable(message), *line = NULL;
	const char *tail = "";

	if (g_utf8_strlen(text, -1) > LONGEST_MESSAGE) {
		tail = g_utf8_offset_to_pointer(text + strlen(text), -LONGEST_MESSAGE / 2);
		*g_utf8_offset_to_pointer(text, LONGEST_MESSAGE / 2) = '\0';
	}
	line = g_strconcat(prefix, text, *tail ? "..." : "", tail, "\n", NULL);
	G_GNUC_UNUSED ssize_t written = write(fd, line, strlen(line));
}

static void write_to_stderr(const char *label, const char *message)
{
	g_autofree char *prefix = g_strconcat(g_get_prgname(), ": ", label, NULL);

	write_line(STDERR_FILENO, prefix, message);
}

void cli_log_with_time(int fd, enum b4ns_log_level level, const char *message)
{
	g_autoptr(GDateTime) now = g_date_time_new_now_utc();
	g_autofree char *time = g_date_time_format_iso8601(now);
	g_autofree char *prefix = g_strconcat(time, " ", labels[level], NULL);

	write_line(fd, prefix, message);
}

void cli_log(enum b4ns_log_level level, const char *message, G_GNUC_UNUSED void *data)
{
	if (log_file < 0)
		write_to_stderr(labels[level], message);
	else
		cli_log_with_time(log_file, level, message);
}

void cli_say(enum b4ns_log_level level, const char *format, ...)
{
	g_autofree char *message = NULL;
	va_list arguments;

	va_start(arguments, format);
	message = g_strdup_vprintf(format, arguments);
	va_end(arguments);
	cli_log(level, message, NULL);
}

void cli_die(int status, const char *format, ...)
{
	char *message;
	va_list arguments;

	va_start(arguments, format);
	message = g_strdup_vprintf(format, arguments);
	va_end(arguments);
	write_to_stderr("", message);
	if (log_file >= 0)
		cli_log(B4NS_LOG_ERROR, message, NULL);
	_exit(status);
}

void cli_raise_file_limit(void)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
		limit.rlim_cur = limit.rlim_max;
		setrlimit(RLIMIT_NOFILE, &limit);
	}
}

char *cli_socket_of(const char *program)
{
	const char *folder = g_getenv("XDG_RUNTIME_DIR");

	return folder && *folder ? g_strdup_printf("%s/%s.sock", folder, program) : NULL;
}

char *cli_default_listener(void)
{
	char *path = cli_socket_of("bypass4netns");

	if (!path)
		cli_die(EXIT_USAGE, "XDG_RUNTIME_DIR is not set, so give --listener=PATH");
	return path;
}

char *cli_check_listener(const char *path)
{
	size_t most = sizeof(((struct sockaddr_un *)NULL)->sun_path) - 1;
	char *absolute;

	if (!*path || g_str_has_suffix(path, "/"))
		cli_die(EXIT_USAGE, "bad --listener '%s': it must name a file", path);
	absolute = g_canonicalize_filename(path, NULL);
	if (strlen(absolute) > most)
		cli_die(EXIT_USAGE,
			"bad --listener '%s': a socket's path can have at most %zu bytes", absolute,
			most);
	return absolute;
}

/* Engines write "0.0.0.0" when the user named no address, and mean both families by it. */
char *cli_format_port(const char *ip, gint64 host, gint64 container, const char *protocol)
{
	bool any = !ip || !*ip || g_str_equal(ip, "0.0.0.0"), v6 = !any && strchr(ip, ':');

	return g_strdup_printf("%s%s%s%s%" G_GINT64_FORMAT ":%" G_GINT64_FORMAT "/%s",
			       v6 ? "[" : "", any ? "" : ip, v6 ? "]" : "", any ? "" : ":", host,
			       container, protocol && *protocol ? protocol : "tcp");
}
