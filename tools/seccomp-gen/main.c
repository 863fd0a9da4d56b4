/* b4ns-seccomp-gen: writes a seccomp profile that hands a container over to bypass4netns. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/capability.h>
#include <unistd.h>

#include "bypass4netns-oci.h"
#include "common/cli.h"
#include "common/fd.h"
#include "file.h"

enum { LARGEST_FILE = 16 * 1024 * 1024 };

static struct {
	char *base, *config, *format, *killable, *listener, *metadata, *output, *udp;
	GStrv capabilities;
	gboolean standalone, tcp_traps, no_ports;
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

static GString *read_file(const char *path)
{
	GString *text = g_string_new(NULL);
	int fd = g_str_equal(path, "-") ? STDIN_FILENO : open(path, O_RDONLY | O_CLOEXEC);

	if (fd < 0 || !fd_read_all(fd, text, LARGEST_FILE))
		cli_die(EXIT_USAGE, "cannot read %s: %s", path,
			errno == EFBIG ? "it is larger than 16 MiB" : g_strerror(errno));
	return text;
}

/* Returns the profile to add to, and names where it is from. */
static struct b4ns_oci_profile *read_base(const GString *config, const char **origin)
{
	bool automatic = !flags.base || g_str_equal(flags.base, "auto");
	struct b4ns_oci_profile *own = NULL, *profile;
	g_autoptr(GString) text = NULL;
	g_autofree char *error = NULL;
	int found =
		config ? b4ns_oci_profile_new_from_config(config->str, config->len, &own, &error) :
			 0;

	if (found < 0)
		cli_die(EXIT_USAGE, "bad %s: %s", flags.config, error);
	if (found && automatic) {
		*origin = flags.config;
		return own;
	}
	*origin = automatic ? find_engine_default() : flags.base;
	text = g_str_equal(*origin, "none") ? NULL : read_file(*origin);
	if (b4ns_oci_profile_new(text ? text->str : NULL, text ? text->len : 0, &profile, &error) <
	    0)
		cli_die(EXIT_USAGE, "bad profile %s: %s", *origin, error);
	/* The container's rules must not be lost with its old profile. */
	if (own && *b4ns_oci_profile_get_metadata(own))
		b4ns_oci_profile_set_metadata(profile, b4ns_oci_profile_get_metadata(own));
	b4ns_oci_profile_free(own);
	return profile;
}

static void write_output(const char *path, const char *text)
{
	g_autoptr(GError) error = NULL;

	if (!path || g_str_equal(path, "-")) {
		if (fputs(text, stdout) < 0 || fclose(stdout) != 0)
			cli_die(EXIT_FAILURE, "cannot write the profile: %s", g_strerror(errno));
	} else if (!file_write(path, text, 0666, &error)) {
		cli_die(EXIT_FAILURE, "%s", error->message);
	}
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

static bool has_setting(const struct b4ns_oci_settings *settings, const char *key,
			const char *value)
{
	return g_strcmp0(b4ns_oci_settings_get(settings, key), value) == 0;
}

static void add_setting(GString *metadata, struct b4ns_oci_settings *settings, const char *key,
			const char *value)
{
	/* A comment runs to the end of its line. */
	const char *gap = !metadata->len ? "" : strchr(metadata->str, '#') ? "\n" : " ";

	if (!value || has_setting(settings, key, value))
		return;
	g_string_append_printf(metadata, "%s--%s=%s", gap, key, value);
	b4ns_oci_settings_add(settings, key, value, NULL);
}

/* Only a context can judge values. Where none can be made, the supervisor is the first to. */
static void check_settings(const struct b4ns_oci_settings *settings)
{
	struct b4ns_context *context = NULL;
	g_autofree char *error = NULL;

	if (*b4ns_oci_settings_list(settings) && b4ns_context_new(&context) < 0)
		context = NULL;
	if (b4ns_oci_settings_check(settings, context, &error) < 0)
		cli_die(EXIT_USAGE, "bad settings: %s", error);
	g_clear_pointer(&context, b4ns_context_free);
}

/* The flags that shape the profile are settings too. Returns the traps that the settings need. */
static unsigned int settle_metadata(struct b4ns_oci_profile *profile)
{
	g_autoptr(GString) metadata = g_string_new(
		flags.metadata ? flags.metadata : b4ns_oci_profile_get_metadata(profile));
	struct b4ns_oci_settings *settings = b4ns_oci_settings_new();
	unsigned int levels = B4NS_TRAPS_BASIC;

	b4ns_oci_settings_add_metadata(settings, metadata->str, NULL);
	add_setting(metadata, settings, "udp", flags.udp);
	add_setting(metadata, settings, "standalone", flags.standalone ? "true" : NULL);
	add_setting(metadata, settings, "tcp-traps", flags.tcp_traps ? "true" : NULL);
	add_setting(metadata, settings, "no-ports", flags.no_ports ? "true" : NULL);
	check_settings(settings);
	if (has_setting(settings, "no-ports", "true"))
		levels |= B4NS_TRAPS_NO_PORTS;
	/* A plugin of crun's would leave that trap unanswered. */
	if ((b4ns_oci_settings_get(settings, "deny") ||
	     has_setting(settings, "default-deny", "true")) &&
	    !g_str_equal(flags.listener, "none"))
		levels |= B4NS_TRAPS_RULES;
	b4ns_oci_profile_set_metadata(profile, metadata->str);
	if (has_setting(settings, "udp", "all") || has_setting(settings, "standalone", "true"))
		levels |= B4NS_TRAPS_SENDS;
	if (has_setting(settings, "tcp-traps", "true"))
		levels |= B4NS_TRAPS_TCP_OPTIONS;
	if (has_setting(settings, "accept-traps", "true"))
		levels |= B4NS_TRAPS_ACCEPTS;
	b4ns_oci_settings_free(settings);
	return levels;
}

static bool is_for_engine(void)
{
	return g_strcmp0(flags.format, "docker") == 0;
}

/* An engine writes the profile anew for its runtime, so "auto" cannot reach crun through one. */
static enum b4ns_oci_killable choose_killable(void)
{
	if (!flags.killable || g_str_equal(flags.killable, "auto"))
		return is_for_engine() ? B4NS_OCI_KILLABLE_NEVER : B4NS_OCI_KILLABLE_AUTO;
	return g_str_equal(flags.killable, "always") ? B4NS_OCI_KILLABLE_ALWAYS :
						       B4NS_OCI_KILLABLE_NEVER;
}

static void check_choice(const char *flag, const char *value, const char *const *choices,
			 const char *expected)
{
	if (value && !g_strv_contains(choices, value))
		cli_die(EXIT_USAGE, "bad --%s '%s': expected %s", flag, value, expected);
}

static void read_flags(int argc, char **argv)
{
	const GOptionEntry entries[] = {
		{ "base", 0, 0, G_OPTION_ARG_FILENAME, (void *)&flags.base,
		  "The profile to add to (default auto: the installed engine's)",
		  "auto|FILE|none" },
		{ "config", 0, 0, G_OPTION_ARG_FILENAME, (void *)&flags.config,
		  "Put the profile into this config.json, adding to the one that it has", "FILE" },
		{ "format", 0, 0, G_OPTION_ARG_FILENAME, (void *)&flags.format,
		  "oci (default) for config.json and nerdctl; docker for Docker and Podman",
		  "oci|docker" },
		{ "listener", 0, 0, G_OPTION_ARG_FILENAME, (void *)&flags.listener,
		  "The daemon's socket (default $XDG_RUNTIME_DIR/bypass4netns.sock)", "PATH|none" },
		{ "udp", 0, 0, G_OPTION_ARG_FILENAME, (void *)&flags.udp, CLI_UDP_HELP },
		{ "standalone", 0, 0, G_OPTION_ARG_NONE, &flags.standalone, CLI_STANDALONE_HELP },
		{ "tcp-traps", 0, 0, G_OPTION_ARG_NONE, &flags.tcp_traps,
		  "Trap TCP's options, so that a redirect needs no relay", NULL },
		{ "no-ports", 0, 0, G_OPTION_ARG_NONE, &flags.no_ports,
		  "Leave out the traps that only published ports and services need", NULL },
		{ "metadata", 0, 0, G_OPTION_ARG_FILENAME, (void *)&flags.metadata,
		  "Settings for containers under this profile, such as '-p 8080:80'", "FLAGS" },
		{ "cap", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, (void *)&flags.capabilities,
		  "With oci: keep the base's rules for containers with this capability", "NAME" },
		{ "wait-killable", 0, 0, G_OPTION_ARG_FILENAME, (void *)&flags.killable,
		  "Keep signals from cancelling trapped calls (default auto: under crun)",
		  "auto|always|never" },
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
	check_choice("format", flags.format, (const char *[]){ "oci", "docker", NULL },
		     "oci or docker");
	check_choice("udp", flags.udp, (const char *[]){ "true", "false", "all", NULL },
		     "true, false or all");
	check_choice("wait-killable", flags.killable,
		     (const char *[]){ "auto", "always", "never", NULL }, "auto, always or never");
	if (flags.config && is_for_engine())
		cli_die(EXIT_USAGE, "--config needs --format=oci: a runtime reads no other");
	if (!flags.listener)
		flags.listener = cli_default_listener();
	if (!g_utf8_validate(flags.listener, -1, NULL) ||
	    (flags.metadata && !g_utf8_validate(flags.metadata, -1, NULL)))
		cli_die(EXIT_USAGE, "bad --listener or --metadata: JSON can hold only UTF-8");
	normalise_capabilities(flags.capabilities);
}

int main(int argc, char **argv)
{
	g_autofree char *listener = NULL, *text = NULL, *error = NULL;
	g_autoptr(GString) config = NULL;
	struct b4ns_oci_profile *profile;
	unsigned int levels;
	const char *origin;

	g_set_prgname("b4ns-seccomp-gen");
	read_flags(argc, argv);
	listener = g_str_equal(flags.listener, "none") ? NULL : cli_check_listener(flags.listener);
	config = flags.config ? read_file(flags.config) : NULL;
	profile = read_base(config, &origin);
	levels = settle_metadata(profile);
	if ((!is_for_engine() &&
	     b4ns_oci_profile_resolve(profile, (const char *const *)flags.capabilities, &error) <
		     0) ||
	    b4ns_oci_profile_add_traps(profile, listener, levels, &error) < 0)
		cli_die(EXIT_USAGE, "cannot use the profile %s: %s", origin, error);
	b4ns_oci_profile_set_killable(profile, choose_killable());
	if (!config)
		text = b4ns_oci_profile_print(profile);
	else if (b4ns_oci_profile_print_config(profile, config->str, config->len, &text, &error) <
		 0)
		cli_die(EXIT_USAGE, "bad %s: %s", flags.config, error);
	write_output(flags.output ? flags.output : flags.config, text);
	b4ns_oci_profile_free(profile);
	return 0;
}
