/* Podman is set up by a drop-in file, so no file of the user's changes. */
#include <stdio.h>

#include "containers-conf.h"
#include "engine.h"
#include "files.h"
#include "helpers.h"
#include "json-edit.h"
#include "launch.h"
#include "podman-info.h"
#include "spec.h"

#define place containers_conf_place
#define PUBLISH_INSTEAD "give --annotation " ANNOTATION ".publish=HOST:CONTAINER in place of -p"

enum { ROOTLESSPORT, PASTA, CONMON, CRUN, RUNC, PROGRAMS };

/*
 * rootlessport gets a link to b4ns-hook; Podman passes over one that leads nowhere. The others get
 * a script, which starts b4ns-hook only where that has work, and does without it once it has gone.
 */
static const char *const names[PROGRAMS] = { "rootlessport", "pasta", "conmon", "crun", "runc" };

/* What Podman uses without us. A program that it lacks is NULL. */
typedef struct {
	bool can_append;
	char *paths[PROGRAMS];
} survey_t;

static void survey_clear(survey_t *survey)
{
	for (size_t i = 0; i < PROGRAMS; i++)
		g_free(survey->paths[i]);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(survey_t, survey_clear)

static const char *place_wrapper(size_t program)
{
	g_autofree char *path = g_build_filename(PODMAN_HELPERS, names[program], NULL);

	return place(path);
}

static const char *place_link(size_t program)
{
	g_autofree char *path =
		g_build_filename(PODMAN_HELPERS, HELPERS_WRAPPED, names[program], NULL);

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
	for (size_t i = ROOTLESSPORT; i <= PASTA; i++)
		survey->paths[i] = podman_info_find_helper(info, names[i]);
	for (size_t i = CRUN; i <= RUNC; i++)
		survey->paths[i] = find_runtime(info, names[i]);
	survey->paths[CONMON] = g_strdup(json_find_string(info, PATH("host", "conmon", "path")));
	return survey->paths[CONMON] ||
	       fail(error, "'podman info' gives no path for conmon, which set-up has to wrap");
}

static void add_item(GString *text, const char *item)
{
	g_autofree char *quoted = json_quote(item);

	g_string_append_printf(text, "  %s,\n", quoted);
}

/* Podman searches the variable's folder before its own, which a list cannot be told to do. */
static bool add_helpers(GString *text, bool can_append, GError **error)
{
	g_autofree char *variable = g_strconcat(HELPERS_VARIABLE "=", place(PODMAN_HELPERS), NULL);
	g_autoptr(GPtrArray) others = g_ptr_array_new_with_free_func(g_free);

	if (!can_append && !containers_conf_read_helpers(others, error))
		return false;
	g_string_append(text, can_append ? "env = [\n" : "helper_binaries_dir = [\n");
	add_item(text, can_append ? variable : place(PODMAN_HELPERS));
	for (guint i = 0; i < others->len; i++)
		if (!g_str_equal(others->pdata[i], place(PODMAN_HELPERS)))
			add_item(text, others->pdata[i]);
	g_string_append(text, can_append ? "  {append = true},\n]\n" : "]\n");
	return true;
}

static void add_program(GString *text, const char *key, const survey_t *survey, size_t program)
{
	if (!survey->paths[program])
		return;
	g_string_append_printf(text, "%s = [\n", key);
	add_item(text, place_wrapper(program));
	add_item(text, survey->paths[program]);
	g_string_append(text, "]\n");
}

static char *compose_drop_in(const survey_t *survey, GError **error)
{
	g_autoptr(GString) text = g_string_new(
		"# From 'b4nsctl setup podman'; 'b4nsctl setup podman --undo' removes it.\n"
		"# It repeats some of Podman's other settings. If you change those, run setup again.\n"
		"[engine]\n");

	if (!add_helpers(text, survey->can_append, error))
		return NULL;
	add_program(text, "conmon_path", survey, CONMON);
	g_string_append(text, "\n[engine.runtimes]\n");
	for (size_t i = CRUN; i <= RUNC; i++)
		add_program(text, names[i], survey, i);
	return g_strdup(text->str);
}

/* Each sets b4ns_work, to the file that has the container's rules, if b4ns-hook is needed. */
#define PASTA_TEST "test \"$b4ns_flag\" = -t && test \"$b4ns_word\" != none && b4ns_work=/dev/null"
#define BUNDLE_TEST(flag)                                                           \
	"test \"$b4ns_flag\" = " flag " && test -e \"$b4ns_word/config.json\" &&\n" \
	"\t\tb4ns_work=$b4ns_word/config.json"
#define EXEC_TEST "test \"$b4ns_word\" = --exec-process-spec && exec \"$b4ns_real\" \"$@\""

static char *compose_script(size_t program, const char *real, const char *hook, bool always)
{
	static const struct {
		const char *command, *test;
	} kinds[PROGRAMS] = {
		[PASTA] = { "pasta", PASTA_TEST },
		[CONMON] = { "conmon", BUNDLE_TEST("-b") "\n\t" EXEC_TEST },
		[CRUN] = { "runtime", BUNDLE_TEST("--bundle") },
		[RUNC] = { "runtime", BUNDLE_TEST("--bundle") },
	};
	g_autofree char *quoted_hook = g_shell_quote(hook), *quoted_real = g_shell_quote(real);

	return g_strdup_printf("#!/bin/sh\n"
			       "# From 'b4nsctl setup podman'. See bypass4netns-engines(7).\n"
			       "b4ns_hook=%s b4ns_real=%s b4ns_flag= b4ns_work=\n"
			       "test -x \"$b4ns_real\" || b4ns_real=%s\n"
			       "for b4ns_word; do\n"
			       "\t%s\n"
			       "\tb4ns_flag=$b4ns_word\n"
			       "done\n"
			       "if test \"$b4ns_work\" && test -x \"$b4ns_hook\"; then\n"
			       "\texec \"$b4ns_hook\" %spodman-%s \"$b4ns_real\" \"$@\"\n"
			       "elif test \"$b4ns_work\" && grep -q '" RULE_ANNOTATION
			       "' \"$b4ns_work\"; then\n"
			       "\techo '" RULES_NEED_US "' >&2\n"
			       "\texit 1\n"
			       "fi\n"
			       "exec \"$b4ns_real\" \"$@\"\n",
			       quoted_hook, quoted_real, names[program], kinds[program].test,
			       always ? "--always " : "", kinds[program].command);
}

static bool write_script(const char *path, const char *text, GError **error)
{
	/* The first release had a link here, to b4ns-hook. */
	return (!g_file_test(path, G_FILE_TEST_IS_SYMLINK) || files_remove(path, error)) &&
	       files_write_script(path, text, error);
}

/* Removes the wrapper of each program that the survey lacks. */
static bool wrap_programs(const survey_t *survey, const char *hook, bool always, GError **error)
{
	for (size_t i = 0; i < PROGRAMS; i++) {
		const char *real = survey->paths[i], *wrapper = place_wrapper(i);
		g_autofree char *script =
			real && i != ROOTLESSPORT ? compose_script(i, real, hook, always) : NULL;

		if (!real && (!files_remove(wrapper, error) || !files_remove(place_link(i), error)))
			return false;
		if (real && (!files_link(place_link(i), real, error) ||
			     !(script ? write_script(wrapper, script, error) :
					files_link(wrapper, hook, error))))
			return false;
	}
	return files_remove(place(PODMAN_OLD_HOOK), error);
}

/* Returns what Podman says with the set-up in force. */
static JsonObject *check_in_force(GError **error)
{
	g_autoptr(JsonObject) info = podman_info_ask(NULL, false, error);

	if (!info || !g_strcmp0(json_find_string(info, PATH("host", "conmon", "path")),
				place(PODMAN_CONMON)))
		return g_steal_pointer(&info);
	fail(error,
	     "%s is overridden, by a later file or through CONTAINERS_CONF; "
	     "put %s first in conmon_path there",
	     place(PODMAN_DROP_IN), place(PODMAN_CONMON));
	return NULL;
}

/* A build cannot start the daemon, and one that Podman starts cannot reach Buildah's containers. */
static bool start_daemon(GError **error)
{
	g_autofree char *listener = launch_get_listener(NULL);

	return !listener || launch_daemon(listener, true, error);
}

static bool apply(const char *hook, bool always, GError **error)
{
	g_auto(survey_t) survey = { 0 };
	g_autofree char *drop_in =
		take_survey(&survey, error) ? compose_drop_in(&survey, error) : NULL;
	g_autoptr(JsonObject) info = NULL;

	if (!drop_in ||
	    !files_make_folder(place(PODMAN_OWN), place(PODMAN_HELPERS "/" HELPERS_WRAPPED),
			       error) ||
	    !files_make_folder(place(PODMAN_OWN), place(PODMAN_DROP_INS), error) ||
	    !wrap_programs(&survey, hook, always, error) ||
	    !files_write(place(PODMAN_DROP_IN), drop_in, error))
		return false;
	info = check_in_force(error);
	if (!info || !start_daemon(error))
		return false;
	printf("Wrote %s. Now:\n\n    podman run %s-p 8080:80 IMAGE\n", place(PODMAN_DROP_IN),
	       always ? "" : "--annotation bypass4netns=true ");
	return true;
}

static bool undo(GError **error)
{
	bool was_set_up = g_file_test(place(PODMAN_DROP_IN), G_FILE_TEST_EXISTS);

	if (!files_remove(place(PODMAN_DROP_IN), error) ||
	    !wrap_programs(&(survey_t){ 0 }, NULL, false, error) ||
	    !files_remove_folders(place(PODMAN_OWN), error))
		return false;
	puts(was_set_up ? "Podman's settings are as they were." : "Podman was not set up.");
	return true;
}

static const char *check(G_GNUC_UNUSED GError **error)
{
	if (!g_file_test(place(PODMAN_DROP_IN), G_FILE_TEST_EXISTS))
		return NULL;
	return containers_conf_is_always() ? "set up, for every container" :
					     "set up, for --annotation bypass4netns=true";
}

static bool check_wrapper(size_t program, const char *real, GError **error)
{
	g_autofree char *noted = g_file_read_link(place_link(program), NULL);

	if (g_strcmp0(noted, real) != 0)
		return fail(error, "%s has moved, come or gone since the set-up", names[program]);
	return !real || g_file_test(place_wrapper(program), G_FILE_TEST_IS_EXECUTABLE) ||
	       fail(error, "%s leads nowhere, or cannot be executed", place_wrapper(program));
}

static bool check_current(GError **error)
{
	g_autofree char *found = NULL, *wanted = NULL;
	g_auto(survey_t) survey = { 0 };

	if (!take_survey(&survey, error) || !(wanted = compose_drop_in(&survey, error)) ||
	    !files_read(place(PODMAN_DROP_IN), &found, error))
		return false;
	if (g_strcmp0(found, wanted) != 0)
		return fail(error,
			    "%s is for another version of Podman or of us, or hides a change to "
			    "Podman's settings",
			    place(PODMAN_DROP_IN));
	for (size_t i = 0; i < PROGRAMS; i++)
		if (!check_wrapper(i, survey.paths[i], error))
			return false;
	return true;
}

static bool is_ours(const char *path)
{
	return g_str_has_prefix(path, place(PODMAN_OWN "/"));
}

/* Reports what would stay on the slow path, with this Podman and its settings. */
static void examine_host(JsonObject *host, setup_report_fn report)
{
	const char *forwarder = json_get_text(host, "rootlessPortForwarder");
	const char *pasta = json_get_text(json_find_object(host, PATH("pasta")), "executable");
	const char *runtime = json_get_text(json_find_object(host, PATH("ociRuntime")), "path");

	if (*forwarder && !g_str_equal(forwarder, "rootlessport"))
		report(true, "set it to \"rootlessport\", or " PUBLISH_INSTEAD,
		       "podman: on a bridge, the ports of -p take the slow path, "
		       "since rootless_port_forwarder is \"%s\"",
		       forwarder);
	else if (!g_file_test(place_wrapper(ROOTLESSPORT), G_FILE_TEST_EXISTS))
		report(true, PUBLISH_INSTEAD,
		       "podman: on a bridge, the ports of -p take the slow path, since the set-up "
		       "found no rootlessport");
	if (*pasta && !is_ours(pasta))
		report(true, "unset " HELPERS_VARIABLE ", or " PUBLISH_INSTEAD,
		       "podman: the ports of -p take the slow path, since it passes over our "
		       "folder of helpers");
	if (!is_ours(runtime))
		report(true, "set runtime to \"crun\" or \"runc\" in containers.conf",
		       "podman: builds take the slow path, since it runs %s and not our wrapper",
		       runtime);
}

static void examine(const char *fix, setup_report_fn report)
{
	g_autoptr(GError) error = NULL;
	g_autoptr(JsonObject) info = check_current(&error) ? check_in_force(&error) : NULL;

	if (info)
		examine_host(json_find_object(info, PATH("host")), report);
	else
		report(false, fix, "podman: %s", error->message);
}

const struct engine podman_engine = {
	"podman", "podman", apply, undo, check, containers_conf_is_always, .examine = examine,
};
