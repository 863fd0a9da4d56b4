/* Podman is set up by a drop-in file, so no file of the user's changes. */
#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "containers-conf.h"
#include "engine.h"
#include "files.h"
#include "helpers.h"
#include "json-edit.h"
#include "launch.h"
#include "podman-doctor.h"
#include "podman-info.h"

#define place containers_conf_place

/* $0 is b4ns-hook. */
#define HOOK_SCRIPT \
	"test -x \"$0\" && exec \"$0\" \"$@\"; exec sed '/" RULE_ANNOTATION "/q1' # " RULES_NEED_US

/* Each gets a link to b4ns-hook. Podman passes over one that leads nowhere. */
static const char *const forwarders[] = { "rootlessport", "pasta" };
/* Each gets a script, which spares the runtime's other commands the start of b4ns-hook. */
static const char *const runtimes[] = { "crun", "runc" };

/* What Podman uses without us. A program that it lacks is NULL. */
typedef struct {
	bool can_append;
	char *forwarders[G_N_ELEMENTS(forwarders)], *runtimes[G_N_ELEMENTS(runtimes)];
} survey_t;

static void survey_clear(survey_t *survey)
{
	for (size_t i = 0; i < G_N_ELEMENTS(forwarders); i++)
		g_free(survey->forwarders[i]);
	for (size_t i = 0; i < G_N_ELEMENTS(runtimes); i++)
		g_free(survey->runtimes[i]);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(survey_t, survey_clear)

static const char *place_in(const char *folder, const char *name)
{
	g_autofree char *path = g_build_filename(folder, name, NULL);

	return place(path);
}

static char *find_runtime(JsonObject *by_default, const char *name)
{
	bool is_default =
		!g_strcmp0(json_find_string(by_default, PATH("host", "ociRuntime", "name")), name);
	g_autoptr(JsonObject) info =
		is_default ? json_object_ref(by_default) : podman_info_ask(name, true, NULL);

	return g_strdup(json_find_string(info, PATH("host", "ociRuntime", "path")));
}

static bool take_survey(survey_t *survey, GError **error)
{
	g_autoptr(JsonObject) info = podman_info_ask(NULL, true, error);

	if (!info)
		return false;
	survey->can_append = podman_info_can_append(info);
	for (size_t i = 0; i < G_N_ELEMENTS(forwarders); i++)
		survey->forwarders[i] = podman_info_find_helper(info, forwarders[i]);
	for (size_t i = 0; i < G_N_ELEMENTS(runtimes); i++)
		survey->runtimes[i] = find_runtime(info, runtimes[i]);
	return true;
}

static void add_item(GString *text, const char *item)
{
	g_autofree char *quoted = json_quote(item);

	g_string_append_printf(text, "  %s,\n", quoted);
}

static bool repeat_list(GString *text, const char *key, const char *ours, GError **error)
{
	g_autoptr(GPtrArray) others = g_ptr_array_new_with_free_func(g_free);

	if (!containers_conf_read(key, others, error))
		return false;
	g_string_append_printf(text, "%s = [\n", key);
	add_item(text, ours);
	for (guint i = 0; i < others->len; i++)
		if (!g_str_equal(others->pdata[i], ours))
			add_item(text, others->pdata[i]);
	g_string_append(text, "]\n");
	return true;
}

static void append_to_list(GString *text, const char *key, const char *ours)
{
	g_string_append_printf(text, "%s = [\n", key);
	add_item(text, ours);
	g_string_append(text, "  {append = true},\n]\n");
}

/* Podman searches the variable's folder before its own, which no list can be made to do. */
static char *compose_drop_in(const survey_t *survey, GError **error)
{
	g_autofree char *helpers = g_strconcat(HELPERS_VARIABLE "=", place(PODMAN_HELPERS), NULL);
	g_autoptr(GString) text = g_string_new(
		"# From 'b4nsctl setup podman'; 'b4nsctl setup podman --undo' removes it.\n"
		"# It repeats some of Podman's other settings. If you change those, run setup again.\n"
		"[engine]\n");

	if (survey->can_append) {
		append_to_list(text, HOOKS_KEY, place(PODMAN_HOOKS));
		append_to_list(text, "env", helpers);
	} else if (!repeat_list(text, HOOKS_KEY, place(PODMAN_HOOKS), error) ||
		   !repeat_list(text, HELPERS_KEY, place(PODMAN_HELPERS), error)) {
		return NULL;
	}
	g_string_append(text, "\n[engine.runtimes]\n");
	for (size_t i = 0; i < G_N_ELEMENTS(runtimes); i++) {
		const char *script = place_in(PODMAN_RUNTIMES, runtimes[i]);

		/* The home may be mounted with noexec. */
		if (!survey->runtimes[i] || access(script, X_OK) < 0)
			continue;
		g_string_append_printf(text, "%s = [\n", runtimes[i]);
		add_item(text, script);
		add_item(text, survey->runtimes[i]);
		g_string_append(text, "]\n");
	}
	return g_strdup(text->str);
}

/* The hook takes Podman's own XDG_RUNTIME_DIR, and this one only if Podman has none. */
static char *compose_hook(const char *hook, bool always)
{
	const char *folder = g_getenv("XDG_RUNTIME_DIR");
	g_autofree char *variable =
		folder && *folder ? g_strconcat("XDG_RUNTIME_DIR=", folder, NULL) :
				    g_strdup_printf("XDG_RUNTIME_DIR=/run/user/%u", getuid());
	g_autofree char *path = json_quote(hook), *entry = json_quote(variable);
	g_autofree char *script = json_quote(HOOK_SCRIPT);

	return g_strdup_printf("{\n"
			       "  \"version\": \"1.0.0\",\n"
			       "  \"stages\": [\"precreate\"],\n"
			       "  \"when\": {\"always\": true},\n"
			       "  \"hook\": {\n"
			       "    \"path\": \"/bin/sh\",\n"
			       "    \"args\": [\"sh\", \"-c\", %s, %s, %s\"precreate\"],\n"
			       "    \"env\": [%s]\n"
			       "  }\n"
			       "}\n",
			       script, path, always ? "\"--always\", " : "", entry);
}

static char *compose_runtime(const char *hook, const char *name, const char *path)
{
	g_autofree char *quoted_hook = g_shell_quote(hook), *quoted_path = g_shell_quote(path);

	return g_strdup_printf(
		"#!/bin/sh\n"
		"# From 'b4nsctl setup podman'. See b4ns-hook(1).\n"
		"b4ns_hook=%s b4ns_runtime=%s\n"
		"test -x \"$b4ns_runtime\" || b4ns_runtime=%s\n"
		"case \" $* \" in *' create '*)\n"
		"\ttest -x \"$b4ns_hook\" && exec \"$b4ns_hook\" podman-runtime \"$b4ns_runtime\" \"$@\"\n"
		"esac\n"
		"exec \"$b4ns_runtime\" \"$@\"\n",
		quoted_hook, quoted_path, name);
}

static bool wrap_runtime(const char *name, const char *real, const char *hook, GError **error)
{
	const char *path = place_in(PODMAN_RUNTIMES, name);
	g_autofree char *script = real ? compose_runtime(hook, name, real) : NULL;

	if (!script)
		return files_remove(path, error);
	return files_write(path, script, error) &&
	       (chmod(path, 0700) == 0 ||
		fail(error, "cannot make %s executable: %s", path, g_strerror(errno)));
}

static bool wrap_forwarder(const char *name, const char *real, const char *hook, GError **error)
{
	const char *wrapper = place_in(PODMAN_HELPERS, name);
	const char *wrapped = place_in(PODMAN_HELPERS "/" HELPERS_WRAPPED, name);

	return real ? files_link(wrapped, real, error) && files_link(wrapper, hook, error) :
		      files_remove(wrapper, error) && files_remove(wrapped, error);
}

/* An empty survey removes the wrappers. */
static bool wrap_programs(const survey_t *survey, const char *hook, GError **error)
{
	for (size_t i = 0; i < G_N_ELEMENTS(forwarders); i++)
		if (!wrap_forwarder(forwarders[i], survey->forwarders[i], hook, error))
			return false;
	for (size_t i = 0; i < G_N_ELEMENTS(runtimes); i++)
		if (!wrap_runtime(runtimes[i], survey->runtimes[i], hook, error))
			return false;
	return true;
}

static bool check_in_force(GError **error)
{
	return podman_info_has_hooks(place(PODMAN_HOOKS)) ||
	       fail(error,
		    "%s is overridden, by a later file or through CONTAINERS_CONF; "
		    "put %s in " HOOKS_KEY " there",
		    place(PODMAN_DROP_IN), place(PODMAN_HOOKS));
}

/* A build cannot start the daemon, and one that Podman starts cannot reach Buildah's containers. */
static bool start_daemon(GError **error)
{
	g_autofree char *listener = launch_get_listener(NULL);

	return !listener || launch_daemon(listener, true, error);
}

static bool apply(const char *hook, bool always, GError **error)
{
	static const char *const folders[] = { PODMAN_HOOKS, PODMAN_HELPERS "/" HELPERS_WRAPPED,
					       PODMAN_RUNTIMES, PODMAN_DROP_INS };
	g_autofree char *drop_in = NULL, *definition = compose_hook(hook, always);
	g_auto(survey_t) survey = { 0 };

	if (!take_survey(&survey, error))
		return false;
	for (size_t i = 0; i < G_N_ELEMENTS(folders); i++)
		if (!files_make_folder(place(PODMAN_OWN), place(folders[i]), error))
			return false;
	if (!wrap_programs(&survey, hook, error) || !(drop_in = compose_drop_in(&survey, error)) ||
	    !files_write(place(PODMAN_HOOK), definition, error) ||
	    !files_write(place(PODMAN_DROP_IN), drop_in, error) || !check_in_force(error) ||
	    !start_daemon(error))
		return false;
	printf("Wrote %s. Now:\n\n    podman run %s-p 8080:80 IMAGE\n", place(PODMAN_DROP_IN),
	       always ? "" : "--annotation bypass4netns=true ");
	return true;
}

static bool undo(GError **error)
{
	bool was_set_up = g_file_test(place(PODMAN_DROP_IN), G_FILE_TEST_EXISTS);

	if (!files_remove(place(PODMAN_DROP_IN), error) ||
	    !files_remove(place(PODMAN_HOOK), error) ||
	    !wrap_programs(&(survey_t){ 0 }, NULL, error) ||
	    !files_remove_folders(place(PODMAN_OWN), error))
		return false;
	puts(was_set_up ? "Podman's settings are as they were." : "Podman was not set up.");
	return true;
}

static const char *check(G_GNUC_UNUSED GError **error)
{
	if (!g_file_test(place(PODMAN_DROP_IN), G_FILE_TEST_EXISTS) ||
	    !g_file_test(place(PODMAN_HOOK), G_FILE_TEST_EXISTS))
		return NULL;
	return containers_conf_is_always() ? "set up, for every container" :
					     "set up, for --annotation bypass4netns=true";
}

static bool check_forwarder(const char *name, const char *real, GError **error)
{
	g_autofree char *noted =
		g_file_read_link(place_in(PODMAN_HELPERS "/" HELPERS_WRAPPED, name), NULL);

	if (g_strcmp0(noted, real) != 0)
		return fail(error, "%s has moved, come or gone since the set-up", name);
	return !real || g_file_test(place_in(PODMAN_HELPERS, name), G_FILE_TEST_IS_EXECUTABLE) ||
	       fail(error, "b4ns-hook is no longer where the set-up found it");
}

static bool check_current(GError **error)
{
	g_autofree char *found = NULL, *wanted = NULL;
	g_auto(survey_t) survey = { 0 };

	if (!take_survey(&survey, error) || !check_in_force(error) ||
	    !(wanted = compose_drop_in(&survey, error)) ||
	    !files_read(place(PODMAN_DROP_IN), &found, error))
		return false;
	if (g_strcmp0(found, wanted) != 0)
		return fail(error,
			    "%s is for another version of Podman or of us, or hides a change to "
			    "Podman's settings",
			    place(PODMAN_DROP_IN));
	for (size_t i = 0; i < G_N_ELEMENTS(forwarders); i++)
		if (!check_forwarder(forwarders[i], survey.forwarders[i], error))
			return false;
	return true;
}

static void examine(const char *fix, setup_report_fn report)
{
	g_autoptr(GError) error = NULL;
	g_autofree char *finding = NULL;

	if (check_current(&error)) {
		podman_doctor_examine(report);
		return;
	}
	finding = g_strconcat("podman: ", error->message, NULL);
	report(false, finding, fix);
}

const struct engine podman_engine = {
	"podman", "podman", apply, undo, check, containers_conf_is_always, .examine = examine,
};
