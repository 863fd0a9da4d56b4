/* Parses the OCI runtime specification's "container process state", and its settings. */
#include "oci.h"

#include <errno.h>

#define ANNOTATION "bypass4netns"

void oci_message_free(struct oci_message *message)
{
	g_free(message->id);
	g_free(message->bad_metadata);
	g_array_unref(message->settings);
	g_free(message);
}

bool oci_read_annotations(GArray *settings, JsonObject *holder, GError **error)
{
	g_autoptr(GList) names = NULL;
	JsonNode *all;

	if (!json_read_member(holder, "annotations", JSON_TYPE_OBJECT, &all, error))
		return false;
	names = all ? json_object_get_members(json_node_get_object(all)) : NULL;
	for (const GList *item = names; item; item = item->next) {
		const char *name = item->data, *value;
		bool bare = g_str_equal(name, ANNOTATION);

		if (!bare && !g_str_has_prefix(name, ANNOTATION "."))
			continue;
		if (!json_read_string(json_node_get_object(all), name, &value, error))
			return false;
		settings_add(settings, bare ? "switch" : name + strlen(ANNOTATION "."),
			     value ? value : "", SOURCE_ANNOTATION, 0);
	}
	return true;
}

static bool read_pid(JsonObject *object, pid_t *pid, GError **error)
{
	gint64 value;

	if (!json_read_number(object, "pid", G_MAXINT, &value, error))
		return false;
	*pid = *pid ? *pid : (pid_t)value;
	return true;
}

static bool read_fd_index(struct oci_message *message, JsonObject *root, GError **error)
{
	JsonArray *names;

	if (!json_read_list(root, "fds", G_TYPE_STRING, &names, error))
		return false;
	for (guint i = 0; i < json_list_length(names); i++) {
		message->fd_index = i;
		if (g_str_equal(json_array_get_string_element(names, i), "seccompFd"))
			return true;
	}
	return fail(error, "\"fds\" does not name a \"seccompFd\"");
}

static bool read_root(struct oci_message *message, JsonObject *root, GError **error)
{
	g_autoptr(GError) unclear = NULL;
	JsonNode *state, *id, *metadata;

	if (!read_fd_index(message, root, error) || !read_pid(root, &message->pid, error) ||
	    !json_read_member(root, "metadata", G_TYPE_STRING, &metadata, error) ||
	    !json_read_member(root, "state", JSON_TYPE_OBJECT, &state, error))
		return false;
	if (!state)
		return fail(error, "it has no \"state\"");
	if (!json_read_member(json_node_get_object(state), "id", G_TYPE_STRING, &id, error) ||
	    !read_pid(json_node_get_object(state), &message->pid, error) ||
	    !oci_read_annotations(message->settings, json_node_get_object(state), error))
		return false;
	if (!id || !*json_node_get_string(id))
		return fail(error, "its \"state\" has no \"id\"");
	message->id = g_strndup(json_node_get_string(id), LONGEST_ID);
	if (metadata &&
	    !settings_read_metadata(message->settings, json_node_get_string(metadata), &unclear))
		message->bad_metadata = g_strdup(unclear->message);
	return true;
}

struct oci_message *oci_message_parse(const char *text, size_t length, GError **error)
{
	g_autoptr(JsonObject) root = json_read_object(text, length, error);
	g_autoptr(oci_message_t) message = g_new0(struct oci_message, 1);

	message->settings = settings_new();
	return root && read_root(message, root, error) ? g_steal_pointer(&message) : NULL;
}

static void report(const char *id, const char *source, const GError *error, bool closed,
		   b4ns_log_fn log, void *data)
{
	g_autofree char *line =
		g_strdup_printf("%.64s: %s%s%s%s", id, source, error->message,
				error->code == EINVAL ? "; the container runs unswitched" : "",
				closed ? ", under default-deny" : "");

	log(error->code == EPERM ? B4NS_LOG_WARNING : B4NS_LOG_ERROR, line, data);
}

/* Refusing the container would leave it with ENOSYS for every connect, so it runs regardless. */
GArray *oci_configure(struct b4ns_config *config, const struct oci_message *message,
		      b4ns_log_fn log, void *data)
{
	GArray *taken = settings_new();
	bool clear = !message->bad_metadata;

	if (!clear)
		report(message->id, "", &(GError){ 0, EINVAL, message->bad_metadata }, false, log,
		       data);
	for (guint i = 0; i < message->settings->len; i++) {
		const struct setting *setting = SETTING_AT(message->settings, i);
		g_autoptr(GError) error = NULL;
		bool closed;

		if (g_str_equal(setting->key, "reservation"))
			continue;
		if (setting_apply(config, setting, &error)) {
			settings_add(taken, setting->key, setting->value, setting->source, 0);
			continue;
		}
		clear &= error->code != EINVAL;
		/* What was to be refused is not known, so all is. */
		closed = error->code == EINVAL && g_str_has_suffix(setting->key, "deny") &&
			 b4ns_config_set(config, "default-deny", "true") == 0;
		report(message->id,
		       setting->source == SOURCE_METADATA ? "listenerMetadata: " : "annotation: ",
		       error, closed, log, data);
	}
	if (!clear)
		b4ns_config_set_switching(config, false);
	return taken;
}
