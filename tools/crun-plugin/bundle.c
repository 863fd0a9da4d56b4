/* What crun's files say of the container. Its settings are read as the daemon would read them. */
#include "bundle.h"

#include <errno.h>
#include <signal.h>

#include "common/cli.h"
#include "json.h"
#include "oci.h"

static void copy_member(JsonObject *from, const char *name, JsonObject *to, const char *as)
{
	if (from && json_object_has_member(from, name))
		json_object_set_member(to, as, json_object_dup_member(from, name));
}

/* What the runtime would have sent to a listener. */
static char *compose_handover(JsonObject *spec, const char *id)
{
	g_autoptr(JsonNode) root = json_from_string("{\"fds\":[\"seccompFd\"],\"state\":{}}", NULL);
	JsonObject *message = json_node_get_object(root),
		   *state = json_find_object(message, PATH("state"));

	json_object_set_string_member(state, "id", id);
	copy_member(spec, "annotations", state, "annotations");
	copy_member(json_find_object(spec, PATH("linux", "seccomp")), "listenerMetadata", message,
		    "metadata");
	return json_to_string(root, FALSE);
}

static JsonObject *read_file(const char *path, GError **error)
{
	g_autofree char *text = NULL;
	gsize length;

	if (!g_file_get_contents(path, &text, &length, error))
		return NULL;
	return json_read_object(text, length, error);
}

static struct oci_message *read_message(const struct plugin_facts *facts, GError **error)
{
	g_autoptr(JsonObject) spec = read_file(facts->config_file, error);
	g_autofree char *text = spec ? compose_handover(spec, facts->id) : NULL;

	return text ? oci_message_parse(text, strlen(text), error) : NULL;
}

/* "crun exec" loads a plugin of its own, with "." for the bundle. */
static bool is_exec(const struct plugin_facts *facts)
{
	return !facts->bundle || !g_path_is_absolute(facts->bundle);
}

/* An exec leaves the ports to "crun run", but can get at their sockets, so it must be as strict. */
static bool is_not_for_exec(struct b4ns_config *config, const struct setting *setting)
{
	if (g_str_equal(setting->key, "strict"))
		return g_ascii_strcasecmp(setting->value, "auto") == 0;
	if (!g_str_equal(setting->key, "publish"))
		return false;
	b4ns_config_set_strict(config, B4NS_STRICT_ALWAYS);
	return true;
}

static bool apply(struct b4ns_config *config, const struct setting *setting,
		  const struct plugin_facts *facts, GError **error)
{
	g_autoptr(GError) refusal = NULL;

	if (!setting_is_allowed(setting, &refusal) && refusal->code == EPERM) {
		cli_say(B4NS_LOG_WARNING, "%s: %s", facts->id, refusal->message);
		return true;
	}
	return (is_exec(facts) && is_not_for_exec(config, setting)) ||
	       setting_apply(config, setting, error);
}

int bundle_configure(struct b4ns_config *config, const struct plugin_facts *facts)
{
	g_autoptr(GError) error = NULL;
	g_autoptr(oci_message_t) message = read_message(facts, &error);

	if (!message || message->bad_metadata) {
		cli_say(B4NS_LOG_ERROR, "%s: %s", facts->config_file,
			message ? message->bad_metadata : error->message);
		return -EINVAL;
	}
	for (guint i = 0; i < message->settings->len; i++) {
		if (!apply(config, SETTING_AT(message->settings, i), facts, &error)) {
			cli_say(B4NS_LOG_ERROR, "%s: %s", facts->id, error->message);
			return -error->code;
		}
	}
	return 0;
}

/* The process is crun's child, and has not been waited for, so the id is still its own. */
void bundle_end_container(const struct plugin_facts *facts)
{
	g_autofree char *path = NULL;
	g_autoptr(JsonObject) status = NULL;
	pid_t pid;

	if (is_exec(facts) || !facts->state_folder)
		return;
	path = g_build_filename(facts->state_folder, "status", NULL);
	status = read_file(path, NULL);
	pid = (pid_t)json_get_number(status, "pid");
	if (pid > 1)
		kill(pid, SIGKILL);
}
