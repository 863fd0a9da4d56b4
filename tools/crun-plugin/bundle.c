/* What crun's files say of the container. Its settings are read as the daemon would read them. */
#include "bundle.h"

#include <errno.h>
#include <signal.h>

#include "bypass4netns-oci.h"
#include "common/cli.h"
#include "json.h"

/* "crun exec" loads a plugin of its own, with "." for the bundle. */
static bool is_exec(const struct plugin_facts *facts)
{
	return !facts->bundle || !g_path_is_absolute(facts->bundle);
}

/* An exec leaves the ports to "crun run", but can get at their sockets, so it must be as strict. */
static bool is_not_for_exec(struct b4ns_config *config, const char *key, const char *value)
{
	if (g_str_equal(key, "strict"))
		return g_ascii_strcasecmp(value, "auto") == 0;
	if (!g_str_equal(key, "publish"))
		return false;
	b4ns_config_set_strict(config, B4NS_STRICT_ALWAYS);
	return true;
}

static int apply(struct b4ns_config *config, const char *const *pair,
		 const struct plugin_facts *facts)
{
	int result = 0;

	for (; *pair && result >= 0; pair += 2)
		if (!is_exec(facts) || !is_not_for_exec(config, pair[0], pair[1]))
			result = b4ns_config_set(config, pair[0], pair[1]);
	if (result < 0)
		cli_say(B4NS_LOG_ERROR, "%s: %s", facts->id, b4ns_config_get_error(config));
	return result;
}

int bundle_configure(struct b4ns_config *config, const struct plugin_facts *facts)
{
	g_autofree char *text = NULL, *problem = NULL;
	struct b4ns_oci_settings *settings;
	g_autoptr(GError) error = NULL;
	gsize length;
	int result;

	if (!g_file_get_contents(facts->config_file, &text, &length, &error)) {
		cli_say(B4NS_LOG_ERROR, "%s", error->message);
		return -EIO;
	}
	settings = b4ns_oci_settings_new();
	result = b4ns_oci_settings_add_config(settings, text, length, &problem);
	if (result < 0)
		cli_say(B4NS_LOG_ERROR, "%s: %s", facts->id, problem);
	else
		result = apply(config, b4ns_oci_settings_list(settings), facts);
	b4ns_oci_settings_free(settings);
	return result;
}

/* The process is crun's child, and has not been waited for, so the id is still its own. */
void bundle_end_container(const struct plugin_facts *facts)
{
	g_autofree char *path = NULL, *text = NULL;
	gsize length;
	g_autoptr(JsonObject) status = NULL;
	pid_t pid;

	if (is_exec(facts) || !facts->state_folder)
		return;
	path = g_build_filename(facts->state_folder, "status", NULL);
	if (g_file_get_contents(path, &text, &length, NULL))
		status = json_read_object(text, length, NULL);
	pid = (pid_t)json_get_number(status, "pid");
	if (pid > 1)
		kill(pid, SIGKILL);
}
