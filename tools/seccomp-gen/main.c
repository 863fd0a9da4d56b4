/* b4ns-seccomp-gen: writes a seccomp profile that hands a container over to bypass4netns. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/capability.h>
#include <unistd.h>

#include "common/cli.h"
#include "common/fd.h"
#include "dialect.h"
#include "weave.h"

enum { LARGEST_PROFILE = 16 * 1024 * 1024 };

static struct {
	char *base, *format, *listener, *metadata, *output, *udp;
	GStrv capabilities;
	gboolean standalone, tcp_traps;
} flags;

/* Where Podman, Buildah and CRI-O look. Docker's and nerdctl's are compiled into them. */
static const char *const engine_defaults[] = {
	"/etc/containers/seccomp.json",
	"/usr/share/containers/seccomp.json",
};

static const char *find_engine_default(void)
{
	for (size_t i = 0; i < G_N_ELEMENTS(engine_defaults); i++)
		if (g_file_test(engine_defaults[i], G_FILE_TEST_EXISTS))
			return engine_defaults[i];
	cli_die(EXIT_FAILURE,
		"no engine's default profile is installed (%s, %s): give --base=FILE, or --base=none "
		"for a profile that refuses nothing",
		engine_defaults[0], engine_defaults[1]);
}

static JsonObject *read_base(const char *path)
{
	g_autoptr(GString) bytes = g_string_new(NULL);
	g_autoptr(GError) error = NULL;
	int fd = g_str_equal(path, "-") ? STDIN_FILENO : open(path, O_RDONLY | O_CLOEXEC);
	JsonObject *profile;

	if (fd < 0 || !fd_read_all(fd, bytes, LARGEST_PROFILE))
		cli_die(EXIT_USAGE, "cannot read the profile %s: %s", path,
			errno == EFBIG ? "it is larger than 16 MiB" : g_strerror(errno));
	profile = profile_parse(bytes->str, bytes->len, &error);
	if (!profile)
		cli_die(EXIT_USAGE, "bad profile %s: %s", path, error->message);
	return profile;
}

/* A file is replaced whole or not at all. A link is followed, and a device or pipe written to. */
static void write_output(const char *path, const char *text)
{
	g_autofree char *real = path ? realpath(path, NULL) : NULL;
	g_autoptr(GError) error = NULL;
	FILE *stream;

	if (path && (!g_file_test(path, G_FILE_TEST_EXISTS) ||
		     (real && g_file_test(real, G_FILE_TEST_IS_REGULAR)))) {
		if (!g_file_set_contents(real ? real : path, text, -1, &error))
			cli_die(EXIT_FAILURE, "cannot write %s: %s", path,
				strrchr(error->message, ':') ? strrchr(error->message, ':') + 2 :
							       error->message);
		return;
	}
	stream = path ? fopen(path, "we") : stdout;
	if (!stream || fputs(text, stream) < 0 || fclose(stream) != 0)
		cli_die(EXIT_FAILURE, "cannot write %s: %s", path ? path : "the profile",
			g_strerror(errno));
}

static void normalise_capabilities(GStrv names)
{
	for (; names && *names; names++) {
		g_autofree char *given = *names, *upper = g_ascii_strup(given, -1);
		cap_value_t value;

		*names = g_strconcat(g_str_has_prefix(upper, "CAP_") ? "" : "CAP_", upper, NULL);
		if (cap_from_name(*names, &value) < 0)
			cli_die(EXIT_USAGE, "bad --cap '%s': there is no such capability", given);
	}
}

/* The flags that shape the profile are settings for the daemon as well. */
static char *compose_metadata(void)
{
	GString *text = g_string_new(flags.metadata);

	if (flags.udp)
		g_string_append_printf(text, " --udp=%s", flags.udp);
	if (flags.standalone)
		g_string_append(text, " --standalone=true");
	if (flags.tcp_traps)
		g_string_append(text, " --tcp-traps=true");
	return g_strchug(g_string_free(text, FALSE));
}

static unsigned int trap_levels(void)
{
	return (flags.standalone || g_strcmp0(flags.udp, "all") == 0 ? B4NS_TRAPS_SENDS : 0) |
	       (flags.tcp_traps ? B4NS_TRAPS_TCP_OPTIONS : 0);
}

static void read_flags(int argc, char **argv)
{
	const GOptionEntry entries[] = {
		{ "base", 0, 0, G_OPTION_ARG_FILENAME, (void *)&flags.base,
		  "The profile to add to (default auto: the installed engine's)",
		  "auto|FILE|none" },
		{ "format", 0, 0, G_OPTION_ARG_FILENAME, (void *)&flags.format,
		  "oci (default) for config.json and nerdctl; docker for Docker and Podman",
		  "oci|docker" },
		{ "listener", 0, 0, G_OPTION_ARG_FILENAME, (void *)&flags.listener,
		  "The daemon's socket (default $XDG_RUNTIME_DIR/bypass4netns.sock)", "PATH|none" },
		{ "udp", 0, 0, G_OPTION_ARG_FILENAME, (void *)&flags.udp, CLI_UDP_HELP },
		{ "standalone", 0, 0, G_OPTION_ARG_NONE, &flags.standalone, CLI_STANDALONE_HELP },
		{ "tcp-traps", 0, 0, G_OPTION_ARG_NONE, &flags.tcp_traps,
		  "Trap TCP's options, so that a redirect needs no relay", NULL },
		{ "metadata", 0, 0, G_OPTION_ARG_FILENAME, (void *)&flags.metadata,
		  "Settings for containers under this profile, such as '-p 8080:80'", "FLAGS" },
		{ "cap", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, (void *)&flags.capabilities,
		  "With oci: keep the base's rules for containers with this capability", "NAME" },
		{ "output", 'o', 0, G_OPTION_ARG_FILENAME, (void *)&flags.output,
		  "Write here instead of to stdout", "FILE" },
		{ 0 },
	};
	GOptionContext *parser = g_option_context_new(NULL);

	g_option_context_set_summary(parser, "Adds bypass4netns's traps to a seccomp profile.");
	g_option_context_set_description(parser, CLI_UDP_WARNING "See b4ns-seccomp-gen(1).");
	g_option_context_add_main_entries(parser, entries, NULL);
	cli_parse(parser, &argc, &argv);
	if (argc > 1)
		cli_die(EXIT_USAGE, "unexpected argument '%s'; see --help", argv[1]);
	if (flags.format && !g_str_equal(flags.format, "oci") &&
	    !g_str_equal(flags.format, "docker"))
		cli_die(EXIT_USAGE, "bad --format '%s': expected oci or docker", flags.format);
	if (flags.udp &&
	    !g_strv_contains((const char *[]){ "false", "true", "all", NULL }, flags.udp))
		cli_die(EXIT_USAGE, "bad --udp '%s': expected true, false or all", flags.udp);
	if (!flags.listener)
		flags.listener = cli_default_listener();
	if (!g_utf8_validate(flags.listener, -1, NULL) ||
	    (flags.metadata && !g_utf8_validate(flags.metadata, -1, NULL)))
		cli_die(EXIT_USAGE, "bad --listener or --metadata: JSON can hold only UTF-8");
	normalise_capabilities(flags.capabilities);
}

int main(int argc, char **argv)
{
	g_autoptr(JsonObject) profile = NULL;
	g_autoptr(GError) error = NULL;
	g_autofree char *listener = NULL, *metadata = NULL, *text = NULL;
	const char *base;

	g_set_prgname("b4ns-seccomp-gen");
	read_flags(argc, argv);
	listener = g_str_equal(flags.listener, "none") ? NULL : cli_check_listener(flags.listener);
	metadata = compose_metadata();
	base = !flags.base || g_str_equal(flags.base, "auto") ? find_engine_default() : flags.base;
	profile = g_str_equal(base, "none") ? profile_new_open() : read_base(base);
	if ((g_strcmp0(flags.format, "docker") != 0 &&
	     !dialect_to_oci(profile, (const char *const *)flags.capabilities, &error)) ||
	    !weave_traps(profile, listener, trap_levels(), &error))
		cli_die(EXIT_USAGE, "cannot use the profile %s: %s", base, error->message);
	if (*metadata)
		json_object_set_string_member(profile, "listenerMetadata", metadata);
	text = profile_print(profile);
	write_output(g_strcmp0(flags.output, "-") == 0 ? NULL : flags.output, text);
	return 0;
}
