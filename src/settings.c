/* The daemon's own settings, from flags and the config file. The library checks the values. */
#include "settings.h"

#include "common/cli.h"
#include "text.h"

const struct key settings_keys[] = {
	{ "publish", READER_CONFIG, false, CLI_PUBLISH_HELP },
	{ "ignore", READER_CONFIG, false, CLI_IGNORE_HELP },
	{ "ignore-bind", READER_CONFIG, true, "Leave published ports to the engine" },
	{ "strict", READER_CONFIG, false, CLI_STRICT_HELP },
	{ "switch", READER_CONFIG, true, "With false, switch nothing and relay ports" },
	{ "deny", READER_CONFIG, false, CLI_DENY_HELP },
	{ "allow", READER_CONFIG, false, CLI_ALLOW_HELP },
	{ "default-deny", READER_CONFIG, true, CLI_DEFAULT_DENY_HELP },
	{ "service", READER_CONFIG, false, CLI_SERVICE_HELP },
	{ "redirect", READER_CONFIG, false, CLI_REDIRECT_HELP },
	{ "tcp-traps", READER_CONFIG, true,
	  "Every profile was made with --tcp-traps, so --redirect need not relay" },
	{ "udp", READER_CONFIG, true, CLI_UDP_HELP },
	{ "standalone", READER_CONFIG, true, CLI_STANDALONE_HELP },
	{ "host-clients", READER_CONFIG, false,
	  "The address from which callers on the host's loopback seem to come",
	  "gateway|container" },
	{ "host-listeners", READER_CONFIG, true,
	  "Put a published port's listener on the host, and leave accept alone" },
	{ "handle-c2c-connections", READER_CONFIG, true,
	  "Switch connections between containers (default true)" },
	{ "skip-tunnels", READER_CONFIG, true,
	  "Let connections to other nodes skip a tunnel, and its encryption" },
	{ "tracer", READER_DAEMON, true, "No effect: such connections are always probed" },
	{ "multinode", READER_DAEMON, true, "Share published ports with other nodes" },
	{ "multinode-etcd-address", READER_CLUSTER, false, "etcd's endpoints", "URL,..." },
	{ "multinode-host-address", READER_CLUSTER, false, "Where other nodes reach this one",
	  "IP" },
	{ "multinode-etcd-cacert", READER_CLUSTER, false,
	  "The authority that signed etcd's certificate", "FILE" },
	{ "multinode-etcd-cert", READER_CLUSTER, false, "Our certificate", "FILE" },
	{ "multinode-etcd-key", READER_CLUSTER, false, "Its private key", "FILE" },
	{ "multinode-etcd-user", READER_CLUSTER, false, "Log in to etcd as this user", "NAME" },
	{ "multinode-etcd-password-file", READER_CLUSTER, false, "That user's password", "FILE" },
	{ "multinode-key-file", READER_CLUSTER, false,
	  "Switch connections with the nodes that have this key", "FILE" },
	{ "multinode-port", READER_CLUSTER, false,
	  "The first of two ports on which those listen (default 8473)", "PORT" },
	{ "debug", READER_DAEMON, true, "Log each decision" },
	{ NULL },
};

const struct key *settings_find_key(const char *name)
{
	for (const struct key *key = settings_keys; key->name; key++)
		if (g_str_equal(key->name, name))
			return key;
	return NULL;
}

static bool is_switch(const char *name)
{
	const struct key *key = settings_find_key(name);

	return key && key->is_switch;
}

static void clear_setting(void *data)
{
	struct setting *setting = data;

	g_free(setting->key);
	g_free(setting->value);
	g_free(setting->problem);
}

GArray *settings_new(void)
{
	GArray *settings = g_array_new(FALSE, FALSE, sizeof(struct setting));

	g_array_set_clear_func(settings, clear_setting);
	return settings;
}

static char *find_problem(const char *name, const char *value)
{
	const struct key *key = settings_find_key(name);

	if (g_str_equal(name, "address") || g_str_equal(name, "accept-traps"))
		return g_strdup_printf("%s is a setting of a container, not of the daemon", name);
	if (!key)
		return g_strdup_printf("unknown setting '%s': see SETTINGS in bypass4netns(1)",
				       name);
	if (key->reader == READER_DAEMON && !text_spell_boolean(value))
		return g_strdup_printf("bad value '%s' for %s: expected true or false", value,
				       name);
	return NULL;
}

struct setting *settings_add(GArray *settings, const char *key, const char *value,
			     unsigned int line)
{
	const char *truth = is_switch(key) ? text_spell_boolean(value) : NULL;
	struct setting setting = { g_strdup(g_str_equal(key, "p") ? "publish" : key),
				   g_strdup(truth ? truth : value), line };
	guint place = settings->len;

	setting.problem = find_problem(setting.key, setting.value);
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

static void read_line(GArray *settings, char *line, unsigned int number)
{
	char *key = line + strspn(line, "-"), *end = key + strcspn(key, "= \t");
	char *rest = end + strspn(end, " \t");
	bool has_equals = *rest == '=';
	const char *value = read_value(g_strchug(rest + has_equals));
	struct setting *setting;

	*end = '\0';
	setting = settings_add(settings, key, value && *value ? value : "true", number);
	if (!setting->problem && !value)
		setting->problem =
			g_strdup_printf("the quotes must enclose the whole value of %s", key);
	else if (!setting->problem && !*value && (has_equals || !is_switch(key)))
		setting->problem = g_strdup_printf("%s has no value", key);
}

void settings_read_file(GArray *settings, const char *text, size_t length)
{
	size_t at = text_measure_bom(text, length);

	for (unsigned int number = 1; at < length; number++) {
		size_t start = at;
		g_autofree char *line = NULL;

		while (at < length && text[at] && text[at] != '\n' && text[at] != '\r')
			at++;
		if (at < length && !text[at]) {
			struct setting nul = {
				g_strdup(""), g_strdup(""), number,
				g_strdup("it has a NUL byte; save the file as UTF-8")
			};

			g_array_append_val(settings, nul);
			return;
		}
		line = g_strndup(text + start, at - start);
		/* No-break spaces come with text that was copied from a web page. */
		for (char *space = line; (space = strstr(space, "\xc2\xa0"));)
			space[0] = space[1] = ' ';
		g_strstrip(line);
		if (*line && *line != '#')
			read_line(settings, line, number);
		at += at + 1 < length && text[at] == '\r' && text[at + 1] == '\n' ? 2 : 1;
	}
}
