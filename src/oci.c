/* Parses the OCI runtime specification's "container process state". */
#include "oci.h"

#include "common/json.h"

#define ANNOTATION "bypass4netns"

enum { LONGEST_ID = 255 };

static void clear_setting(void *data)
{
	struct setting *setting = data;

	g_free(setting->key);
	g_free(setting->value);
}

void oci_message_free(struct oci_message *message)
{
	g_free(message->id);
	g_free(message->bad_metadata);
	g_array_unref(message->settings);
	g_free(message);
}

static void add_setting(struct oci_message *message, const char *key, const char *value,
			bool from_metadata)
{
	struct setting setting = { g_strdup(key), g_strdup(value), from_metadata };

	/* Ports are reserved as they are read, and this one says not to. */
	if (g_str_equal(key, "ignore-bind"))
		g_array_prepend_val(message->settings, setting);
	else
		g_array_append_val(message->settings, setting);
}

static bool read_annotations(struct oci_message *message, JsonObject *state, GError **error)
{
	g_autoptr(GList) names = NULL;
	JsonNode *all, *value;

	if (!json_read_member(state, "annotations", JSON_TYPE_OBJECT, &all, error))
		return false;
	names = all ? json_object_get_members(json_node_get_object(all)) : NULL;
	for (const GList *item = names; item; item = item->next) {
		const char *name = item->data;
		bool bare = g_str_equal(name, ANNOTATION);

		if (!bare && !g_str_has_prefix(name, ANNOTATION "."))
			continue;
		if (!json_read_member(json_node_get_object(all), name, G_TYPE_STRING, &value,
				      error))
			return false;
		add_setting(message, bare ? "switch" : name + strlen(ANNOTATION "."),
			    value ? json_node_get_string(value) : "", false);
	}
	return true;
}

/* The daemon's own flags, where the dashes may be left out: "-p 8080:80 ignore=10.0.0.0/8". */
static void read_metadata(struct oci_message *message, const char *metadata)
{
	g_autoptr(GError) error = NULL;
	g_auto(GStrv) words = NULL;

	if (!g_shell_parse_argv(metadata, NULL, &words, &error)) {
		if (error->code != G_SHELL_ERROR_EMPTY_STRING)
			message->bad_metadata = g_strdup_printf("bad listenerMetadata '%s': %s",
								metadata, "a quote is not closed");
		return;
	}
	for (GStrv word = words; *word; word++) {
		char *key = *word + strspn(*word, "-"), *equals = strchr(key, '=');
		const char *value = "true";

		if (equals) {
			*equals = '\0';
			value = equals + 1;
		} else if (!g_str_equal(key, "ignore-bind")) {
			value = word[1] ? *++word : "";
		}
		add_setting(message, g_str_equal(key, "p") ? "publish" : key, value, true);
	}
}

static bool read_pid(JsonObject *object, pid_t *pid, GError **error)
{
	JsonNode *member;
	gint64 value;

	if (!json_read_member(object, "pid", G_TYPE_INT64, &member, error))
		return false;
	value = member ? json_node_get_int(member) : 0;
	if (value < 0 || value > G_MAXINT)
		return json_fail(error, "\"pid\" %" G_GINT64_FORMAT " is not a process id", value);
	*pid = *pid ? *pid : (pid_t)value;
	return true;
}

static bool read_fd_index(struct oci_message *message, JsonObject *root, GError **error)
{
	JsonArray *names;

	if (!json_read_list(root, "fds", G_TYPE_STRING, &names, error))
		return false;
	for (guint i = 0; names && i < json_array_get_length(names); i++) {
		message->fd_index = i;
		if (g_str_equal(json_array_get_string_element(names, i), "seccompFd"))
			return true;
	}
	return json_fail(error, "\"fds\" does not name a \"seccompFd\"");
}

static bool read_root(struct oci_message *message, JsonObject *root, GError **error)
{
	JsonNode *state, *id, *metadata;

	if (!read_fd_index(message, root, error) || !read_pid(root, &message->pid, error) ||
	    !json_read_member(root, "metadata", G_TYPE_STRING, &metadata, error) ||
	    !json_read_member(root, "state", JSON_TYPE_OBJECT, &state, error))
		return false;
	if (!state)
		return json_fail(error, "it has no \"state\"");
	if (!json_read_member(json_node_get_object(state), "id", G_TYPE_STRING, &id, error) ||
	    !read_pid(json_node_get_object(state), &message->pid, error) ||
	    !read_annotations(message, json_node_get_object(state), error))
		return false;
	if (!id || !*json_node_get_string(id))
		return json_fail(error, "its \"state\" has no \"id\"");
	message->id = g_strndup(json_node_get_string(id), LONGEST_ID);
	if (metadata)
		read_metadata(message, json_node_get_string(metadata));
	return true;
}

struct oci_message *oci_message_parse(const char *text, size_t length, GError **error)
{
	g_autoptr(JsonObject) root = json_read_object(text, length, error);
	g_autoptr(oci_message_t) message = g_new0(struct oci_message, 1);

	message->settings = g_array_new(FALSE, FALSE, sizeof(struct setting));
	g_array_set_clear_func(message->settings, clear_setting);
	return root && read_root(message, root, error) ? g_steal_pointer(&message) : NULL;
}
