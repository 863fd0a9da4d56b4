/* The one table of settings, and the ways in which they are written. Values are the library's. */
#include "settings.h"

#include <errno.h>

#include "common/cli.h"

#define ANY ""

const struct key settings_keys[] = {
	{ "publish", READER_CONFIG, false, ANY, CLI_PUBLISH_HELP },
	{ "ignore", READER_CONFIG, false, ANY, CLI_IGNORE_HELP },
	{ "ignore-bind", READER_CONFIG, true, "true", "Leave published ports to the engine" },
	{ "strict", READER_CONFIG, false, "always", CLI_STRICT_HELP },
	{ "switch", READER_CONFIG, true, ANY, "With false, switch nothing and relay ports" },
	{ "deny", READER_CONFIG, false, ANY, CLI_DENY_HELP },
	{ "allow", READER_CONFIG, false, NULL, CLI_ALLOW_HELP },
	{ "default-deny", READER_CONFIG, true, "true", CLI_DEFAULT_DENY_HELP },
	{ "service", READER_CONFIG, false, NULL, CLI_SERVICE_HELP },
	{ "redirect", READER_CONFIG, false, NULL, CLI_REDIRECT_HELP },
	{ "tcp-traps", READER_CONFIG, true, "false",
	  "Every profile was made with --tcp-traps, so --redirect need not relay" },
	{ "udp", READER_CONFIG, true, ANY, CLI_UDP_HELP },
	{ "standalone", READER_CONFIG, true, "false", CLI_STANDALONE_HELP },
	{ "address", READER_CONFIG },
	{ "handle-c2c-connections", READER_CONFIG, true, "false",
	  "Switch connections between containers (default true)" },
	{ "tracer", READER_DAEMON, true, NULL, "No effect: such connections are always probed" },
	{ "multinode", READER_DAEMON, true, NULL, "Share published ports with other nodes" },
	{ "multinode-etcd-address", READER_CLUSTER, false, NULL, "etcd's endpoints", "URL,..." },
	{ "multinode-host-address", READER_CLUSTER, false, NULL, "Where other nodes reach this one",
	  "IP" },
	{ "multinode-etcd-cacert", READER_CLUSTER, false, NULL,
	  "The authority that signed etcd's certificate", "FILE" },
	{ "multinode-etcd-cert", READER_CLUSTER, false, NULL, "Our certificate", "FILE" },
	{ "multinode-etcd-key", READER_CLUSTER, false, NULL, "Its private key", "FILE" },
	{ "multinode-etcd-user", READER_CLUSTER, false, NULL, "Log in to etcd as this user",
	  "NAME" },
	{ "multinode-etcd-password-file", READER_CLUSTER, false, NULL, "That user's password",
	  "FILE" },
	{ "debug", READER_DAEMON, true, NULL, "Log each decision" },
	{ NULL },
};

static const struct key *find_key(const char *name)
{
	for (const struct key *key = settings_keys; key->name; key++)
		if (g_str_equal(key->name, name))
			return key;
	return NULL;
}

static bool is_switch(const char *name)
{
	const struct key *key = find_key(name);

	return key && key->is_switch;
}

/* Go's spellings, and those of config files. */
static const char *spell_boolean(const char *value)
{
	static const char *const spellings[][2] = {
		{ "false", "true" }, { "0", "1" }, { "f", "t" }, { "no", "yes" }, { "off", "on" },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(spellings); i++)
		for (int truth = 0; truth < 2; truth++)
			if (g_ascii_strcasecmp(value, spellings[i][truth]) == 0)
				return spellings[0][truth];
	return value;
}

static bool is_boolean(const char *value)
{
	return g_str_equal(value, "true") || g_str_equal(value, "false");
}

static void clear_setting(void *data)
{
	struct setting *setting = data;

	g_free(setting->key);
	g_free(setting->value);
}

GArray *settings_new(void)
{
	GArray *settings = g_array_new(FALSE, FALSE, sizeof(struct setting));

	g_array_set_clear_func(settings, clear_setting);
	return settings;
}

const struct setting *settings_add(GArray *settings, const char *key, const char *value,
				   enum source source, unsigned int line)
{
	struct setting setting = { g_strdup(g_str_equal(key, "p") ? "publish" : key),
				   g_strdup(is_switch(key) ? spell_boolean(value) : value), source,
				   line };
	guint place = settings->len;

	/* Ports are reserved as they are read, and this one says not to. */
	if (g_str_equal(key, "ignore-bind"))
		for (place = 0; place < settings->len; place++)
			if (!g_str_equal(SETTING_AT(settings, place)->key, key))
				break;
	return SETTING_AT(g_array_insert_val(settings, place, setting), place);
}

const char *settings_get(const GArray *settings, const char *key, const char *fallback)
{
	for (guint i = settings->len; i-- > 0;)
		if (g_str_equal(SETTING_AT(settings, i)->key, key))
			return SETTING_AT(settings, i)->value;
	return fallback;
}

bool settings_read_metadata(GArray *settings, const char *metadata, GError **error)
{
	g_autoptr(GError) failure = NULL;
	g_auto(GStrv) words = NULL;

	if (!g_shell_parse_argv(metadata, NULL, &words, &failure))
		return failure->code == G_SHELL_ERROR_EMPTY_STRING ||
		       fail(error, "bad listenerMetadata '%s': a quote is not closed", metadata);
	for (GStrv word = words; *word; word++) {
		char *key = *word + strspn(*word, "-"), *equals = strchr(key, '=');
		const char *value = "true";

		if (equals) {
			*equals = '\0';
			value = equals + 1;
		} else if (!is_switch(key)) {
			value = word[1] ? *++word : "";
		}
		settings_add(settings, key, value, SOURCE_METADATA, 0);
	}
	return true;
}

/* Cuts off quotes and a comment. Returns NULL if a quote is not where it should be. */
static char *read_value(char *text)
{
	char *end;

	if (*text != '"' && *text != '\'') {
		for (end = text; *end; end++)
			if (*end == '#' && (end == text || g_ascii_isspace(end[-1])))
				break;
		*end = '\0';
		return g_strchomp(text);
	}
	end = strchr(text + 1, *text);
	if (!end)
		return NULL;
	*end++ = '\0';
	end += strspn(end, " \t");
	return !*end || *end == '#' ? text + 1 : NULL;
}

static bool read_line(GArray *settings, char *line, unsigned int number, GError **error)
{
	char *key = line + strspn(line, "-"), *end = key + strcspn(key, "= \t");
	char *rest = end + strspn(end, " \t");
	bool has_equals = *rest == '=';
	const char *value = read_value(g_strchug(rest + has_equals));

	*end = '\0';
	if (!value)
		return fail(error, "the quotes must enclose the whole value of %s", key);
	if (!*value && find_key(key) && (has_equals || !is_switch(key)))
		return fail(error, "%s has no value", key);
	return setting_find_key(
		settings_add(settings, key, *value ? value : "true", SOURCE_FILE, number), error);
}

bool settings_read_file(GArray *settings, const char *text, size_t length, GError **error)
{
	size_t at = length >= 3 && memcmp(text, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;

	for (unsigned int number = 1; at < length; number++) {
		size_t start = at;
		g_autofree char *line = NULL;

		while (at < length && text[at] && text[at] != '\n' && text[at] != '\r')
			at++;
		if (at < length && !text[at])
			return fail(error, "%u: it has a NUL byte; save the file as UTF-8", number);
		line = g_strndup(text + start, at - start);
		/* No-break spaces come with text that was copied from a web page. */
		for (char *space = line; (space = strstr(space, "\xc2\xa0"));)
			space[0] = space[1] = ' ';
		g_strstrip(line);
		if (*line && *line != '#' && !read_line(settings, line, number, error)) {
			g_prefix_error(error, "%u: ", number);
			return false;
		}
		at += at + 1 < length && text[at] == '\r' && text[at + 1] == '\n' ? 2 : 1;
	}
	return true;
}

const struct key *setting_find_key(const struct setting *setting, GError **error)
{
	const struct key *key = find_key(setting->key);
	bool own = setting->source >= SOURCE_METADATA;

	if (!key)
		fail(error, "unknown setting '%s': see SETTINGS in bypass4netns(1)", setting->key);
	else if (own ? key->reader != READER_CONFIG : !key->help)
		fail(error, "%s is a setting of %s", key->name,
		     own ? "the daemon, not of a container" : "a container, not of the daemon");
	else if (key->reader == READER_DAEMON && !is_boolean(setting->value))
		fail(error, "bad value '%s' for %s: expected true or false", setting->value,
		     key->name);
	else
		return key;
	return NULL;
}

/* An engine may copy annotations from the image, which must not lower its own guard. */
static bool check_trust(const struct setting *setting, const struct key *key, GError **error)
{
	/* That is a typing error, which the library will name. */
	if (key->is_switch && !is_boolean(setting->value))
		return true;
	if (setting->source != SOURCE_ANNOTATION ||
	    (key->annotation &&
	     (!*key->annotation || g_ascii_strcasecmp(key->annotation, setting->value) == 0)))
		return true;
	return fail_with(error, EPERM,
			 "%s=%s is not taken from an annotation, which an image could set; "
			 "use listenerMetadata or the daemon's settings",
			 key->name, setting->value);
}

bool setting_is_allowed(const struct setting *setting, GError **error)
{
	const struct key *key = setting_find_key(setting, error);

	return key && check_trust(setting, key, error);
}

bool setting_apply(struct b4ns_config *config, const struct setting *setting, GError **error)
{
	int result;

	if (!setting_is_allowed(setting, error))
		return false;
	result = b4ns_config_set(config, setting->key, setting->value);
	return result >= 0 || fail_with(error, -result, "%s", b4ns_config_get_error(config));
}
