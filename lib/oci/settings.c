/* A container's own settings: how they are written, and which an annotation may give. */
#include "settings.h"

#include "error.h"
#include "text.h"

#define ANNOTATION "bypass4netns"
#define ANY ""

/* The core library checks the values. */
static const struct key {
	const char *name;
	const char *annotation; /* the value that an annotation may give: ANY, or NULL for none */
	bool is_switch;		/* it is true or false, and true if it stands without a value */
} keys[] = {
	{ "publish", ANY },
	{ "ignore", ANY },
	{ "deny", ANY },
	{ "allow", ANY },
	{ "service" },
	{ "redirect" },
	{ "address" },
	{ "host-clients" },
	{ "strict", "always" },
	{ "accept-traps", NULL, true },
	{ "host-listeners", ANY, true },
	{ "no-ports", NULL, true },
	{ "skip-tunnels", NULL, true },
	{ "switch", ANY, true },
	{ "udp", ANY, true },
	{ "ignore-bind", "true", true },
	{ "default-deny", "true", true },
	{ "tcp-traps", "false", true },
	{ "standalone", "false", true },
	{ "handle-c2c-connections", "false", true },
	{ "reservation" },
	{ "pid-namespace" },
};

struct b4ns_oci_settings {
	GPtrArray *words;    /* keys and values in turn, then NULL */
	char *reservation;   /* the daemon's token for ports that it holds; no config takes it */
	char *pid_namespace; /* the inode of the runtime's; no config takes it either */
	bool has_trusted_denial, has_annotated_allowance;
	GError *failure;
};

static GPtrArray *new_words(void)
{
	GPtrArray *words = g_ptr_array_new_with_free_func(g_free);

	g_ptr_array_add(words, NULL);
	return words;
}

static void insert_pair(GPtrArray *words, guint place, const char *key, const char *value)
{
	g_ptr_array_insert(words, (gint)place, g_strdup(key));
	g_ptr_array_insert(words, (gint)place + 1, g_strdup(value));
}

struct b4ns_oci_settings *b4ns_oci_settings_new(void)
{
	struct b4ns_oci_settings *settings = g_new0(struct b4ns_oci_settings, 1);

	settings->words = new_words();
	return settings;
}

void b4ns_oci_settings_free(struct b4ns_oci_settings *settings)
{
	if (!settings)
		return;
	g_ptr_array_unref(settings->words);
	g_clear_error(&settings->failure);
	g_free(settings->reservation);
	g_free(settings->pid_namespace);
	g_free(settings);
}

static const struct key *find_key(const char *name)
{
	for (size_t i = 0; i < G_N_ELEMENTS(keys); i++)
		if (g_str_equal(keys[i].name, g_str_equal(name, "p") ? "publish" : name))
			return &keys[i];
	return NULL;
}

/* Returns "true", "false" or "all", or NULL for a value that is unclear. */
static const char *spell_switch(const struct key *key, const char *value)
{
	if (g_str_equal(key->name, "udp") && g_ascii_strcasecmp(value, "all") == 0)
		return "all";
	return text_spell_boolean(value);
}

static void store(struct b4ns_oci_settings *settings, const char *key, const char *value)
{
	GPtrArray *words = settings->words;

	if (g_str_equal(key, "reservation")) {
		g_free(settings->reservation);
		settings->reservation = g_strdup(value);
	} else if (g_str_equal(key, "pid-namespace")) {
		g_free(settings->pid_namespace);
		settings->pid_namespace = g_strdup(value);
	} else if (!g_str_equal(key, "ignore-bind")) {
		insert_pair(words, words->len - 1, key, value);
	} else if (g_strcmp0(words->pdata[0], key) != 0) {
		/* A config reserves ports as it gets them, and this setting says not to. */
		insert_pair(words, 0, key, value);
	} else {
		g_free(words->pdata[1]);
		words->pdata[1] = g_strdup(value);
	}
}

static bool add(struct b4ns_oci_settings *settings, const char *name, const char *given,
		bool trusted, GError **error)
{
	const struct key *key = find_key(name);
	const char *value = key && key->is_switch ? spell_switch(key, given) : given;

	if (!key)
		return fail(error,
			    "unknown setting '%s' for a container: see SETTINGS in bypass4netns(1)",
			    name);
	if (!value)
		return fail(error, "bad value '%s' for %s: expected true or false%s", given,
			    key->name, spell_switch(key, "all") ? ", or all" : "");
	if (!trusted && (!key->annotation ||
			 (*key->annotation && g_ascii_strcasecmp(key->annotation, value) != 0)))
		return fail_with(error, EPERM,
				 "%s=%s is not taken from an annotation, which an image could set; "
				 "use listenerMetadata or the daemon's settings",
				 key->name, value);
	settings->has_annotated_allowance |= !trusted && g_str_equal(key->name, "allow");
	settings->has_trusted_denial |=
		trusted && g_str_has_suffix(key->name, "deny") && !g_str_equal(value, "false");
	if (settings->has_annotated_allowance && settings->has_trusted_denial)
		return fail_with(error, EPERM,
				 "allow is not taken from an annotation, which an image could set, "
				 "unless all of the container's deny rules are annotations too");
	store(settings, key->name, value);
	return true;
}

int b4ns_oci_settings_add(struct b4ns_oci_settings *settings, const char *key, const char *value,
			  char **error)
{
	if (!settings->failure)
		add(settings, key, value, true, &settings->failure);
	return error_export(settings->failure, error);
}

/* Also for a name that is nearly ours: to ignore that would lose the rule that it holds. */
static bool is_meant_for_us(const char *name)
{
	return g_ascii_strncasecmp(name, "bypass4", strlen("bypass4")) == 0;
}

static bool add_annotation(struct b4ns_oci_settings *settings, const char *name, const char *value,
			   GError **error)
{
	g_autofree char *trimmed = g_strstrip(g_strdup(value));

	if (g_str_equal(name, ANNOTATION))
		return add(settings, "switch", trimmed, false, error);
	if (g_str_has_prefix(name, ANNOTATION "."))
		return add(settings, name + strlen(ANNOTATION "."), trimmed, false, error);
	return fail(error, "expected the name " ANNOTATION " or " ANNOTATION ".SETTING");
}

int b4ns_oci_settings_add_annotation(struct b4ns_oci_settings *settings, const char *name,
				     const char *value, char **error)
{
	if (!settings->failure && is_meant_for_us(name) &&
	    !add_annotation(settings, name, value, &settings->failure))
		g_prefix_error(&settings->failure, "annotation '%s': ", name);
	return error_export(settings->failure, error);
}

void settings_add_annotations(struct b4ns_oci_settings *settings, JsonObject *holder)
{
	g_autoptr(GList) names = NULL;
	JsonNode *all;

	if (settings->failure ||
	    !json_read_member(holder, "annotations", JSON_TYPE_OBJECT, &all, &settings->failure))
		return;
	names = all ? json_object_get_members(json_node_get_object(all)) : NULL;
	for (const GList *name = names; name && !settings->failure; name = name->next) {
		const char *value;

		if (is_meant_for_us(name->data) &&
		    json_read_string(json_node_get_object(all), name->data, &value,
				     &settings->failure))
			b4ns_oci_settings_add_annotation(settings, name->data, value ? value : "",
							 NULL);
	}
}

static bool add_metadata(struct b4ns_oci_settings *settings, const char *metadata, GError **error)
{
	g_autofree char *text = text_with_line_feeds(metadata);
	g_autoptr(GError) failure = NULL;
	g_auto(GStrv) words = NULL;

	if (!g_shell_parse_argv(text, NULL, &words, &failure))
		return failure->code == G_SHELL_ERROR_EMPTY_STRING ||
		       fail(error, "a quote is not closed, or a backslash is last, in '%.200s'",
			    metadata);
	for (GStrv word = words; *word; word++) {
		char *name = *word + strspn(*word, "-"), *equals = strchr(name, '=');
		const struct key *key = find_key(name);
		const char *value = "true";

		if (equals) {
			*equals = '\0';
			value = equals + 1;
		} else if (key && !key->is_switch) {
			/* No value begins with a dash, so that would be the next setting. */
			if (!word[1] || *word[1] == '-')
				return fail(error, "%s has no value", key->name);
			value = *++word;
		}
		if (!add(settings, name, value, true, error))
			return false;
	}
	return true;
}

int b4ns_oci_settings_add_metadata(struct b4ns_oci_settings *settings, const char *metadata,
				   char **error)
{
	if (!settings->failure && *metadata &&
	    !add_metadata(settings, metadata, &settings->failure))
		g_prefix_error(&settings->failure, "listenerMetadata: ");
	return error_export(settings->failure, error);
}

/* Follows members whose names may be in any case. *node is NULL if one is missing. */
static bool find_folded(JsonObject *object, const char *const *path, JsonNode **node,
			GError **error)
{
	for (; object; path++) {
		if (!json_fold_names(object, PATH(*path), error) ||
		    !json_read_member(object, *path, path[1] ? JSON_TYPE_OBJECT : G_TYPE_STRING,
				      node, error))
			return false;
		object = *node && path[1] ? json_node_get_object(*node) : NULL;
	}
	return true;
}

int b4ns_oci_settings_add_config(struct b4ns_oci_settings *settings, const char *text,
				 size_t length, char **error)
{
	GError **failure = &settings->failure;
	g_autoptr(JsonObject) root = *failure ? NULL : json_read_object(text, length, failure);
	JsonNode *metadata = NULL;

	if (!root || !json_fold_names(root, PATH("annotations"), failure) ||
	    !find_folded(root, PATH("linux", "seccomp", "listenerMetadata"), &metadata, failure))
		return error_export(*failure, error);
	settings_add_annotations(settings, root);
	return b4ns_oci_settings_add_metadata(
		settings, metadata ? json_node_get_string(metadata) : "", error);
}

const char *const *b4ns_oci_settings_list(const struct b4ns_oci_settings *settings)
{
	return (const char *const *)settings->words->pdata;
}

const char *b4ns_oci_settings_get(const struct b4ns_oci_settings *settings, const char *key)
{
	const char *value = g_str_equal(key, "reservation") ? settings->reservation : NULL;

	if (g_str_equal(key, "pid-namespace"))
		return settings->pid_namespace;
	for (const char *const *pair = b4ns_oci_settings_list(settings); *pair; pair += 2)
		if (g_str_equal(pair[0], key))
			value = pair[1];
	return value;
}

bool b4ns_oci_settings_opt_out(const struct b4ns_oci_settings *settings)
{
	return !settings->failure &&
	       !g_strcmp0(b4ns_oci_settings_get(settings, "switch"), "false") &&
	       g_strcmp0(b4ns_oci_settings_get(settings, "default-deny"), "true") != 0 &&
	       !b4ns_oci_settings_get(settings, "deny") &&
	       !b4ns_oci_settings_get(settings, "service") &&
	       !b4ns_oci_settings_get(settings, "redirect");
}

int b4ns_oci_settings_check(const struct b4ns_oci_settings *settings, struct b4ns_context *context,
			    char **error)
{
	g_autoptr(GString) ports = g_string_new(NULL);
	struct b4ns_config *trial;
	int result = 0;

	if (settings->failure || !context)
		return error_export(settings->failure, error);
	trial = b4ns_config_new(context, NULL);
	b4ns_config_set_ignore_bind(trial, true);
	for (const char *const *pair = b4ns_oci_settings_list(settings); *pair && !result;
	     pair += 2)
		if (g_str_equal(pair[0], "publish"))
			g_string_append_printf(ports, ",%s", pair[1]);
		else if (!g_str_equal(pair[0], "ignore-bind"))
			result = b4ns_config_set(trial, pair[0], pair[1]);
	/* As one list, so that the limit holds for them all together. */
	if (ports->len && !result)
		result = b4ns_config_publish(trial, ports->str + 1);
	if (result < 0 && error)
		*error = g_strdup(b4ns_config_get_error(trial));
	b4ns_config_unref(trial);
	return result;
}

int b4ns_oci_settings_apply(struct b4ns_oci_settings *settings, struct b4ns_context *context,
			    struct b4ns_config *config, char **error)
{
	/* Not default-deny, which spares the container's own addresses. */
	static const char *const closed[] = { "switch", "false", "deny", "0.0.0.0/0,::/0", NULL };
	g_autofree char *cause = NULL;
	int wrong = b4ns_oci_settings_check(settings, context, &cause), worst = wrong;
	GPtrArray *given = new_words();

	for (const char *const *pair = wrong ? closed : b4ns_oci_settings_list(settings); *pair;
	     pair += 2) {
		/* Each item stands alone, so that a port which is taken does not cost the rest. */
		g_auto(GStrv) items =
			g_strsplit(pair[1], ",", g_str_equal(pair[0], "publish") ? -1 : 1);

		for (GStrv item = items; *item; item++) {
			int result = b4ns_config_set(config, pair[0], g_strstrip(*item));

			if (result >= 0) {
				insert_pair(given, given->len - 1, pair[0], *item);
			} else if (!worst || (result == -EINVAL && worst != -EINVAL)) {
				worst = result;
				g_free(cause);
				cause = g_strdup(b4ns_config_get_error(config));
			}
		}
	}
	g_ptr_array_unref(settings->words);
	settings->words = given;
	if (cause && error)
		*error = g_strconcat(
			cause, wrong ? "; every connection of the container is refused" : "", NULL);
	return worst;
}
