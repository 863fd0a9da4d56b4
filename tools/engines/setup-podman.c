/*
 * Podman is set up by a drop-in file, so no file of the user's changes. A list that it sets takes
 * the place of the earlier ones, so it repeats them.
 */
#include <stdio.h>
#include <unistd.h>

#include "containers-conf.h"
#include "engine.h"
#include "files.h"
#include "json-edit.h"
#include "spec.h"

#define DROP_INS "containers.conf.d"
#define DROP_IN DROP_INS "/zz-bypass4netns.conf"
#define place containers_conf_place

/* $0 is b4ns-hook. */
#define HOOK_SCRIPT \
	"test -x \"$0\" && exec \"$0\" \"$@\"; exec sed '/" RULE_ANNOTATION "/q1' # " RULES_NEED_US

static const char *const own_paths[PATH_LISTS] = {
	[HOOK_FOLDERS] = PODMAN_HOOKS,
	[HELPER_FOLDERS] = PODMAN_HELPERS,
	[CONMON_PATHS] = PODMAN_HELPERS "/conmon",
};
/* Links to b4ns-hook. Podman passes over one that leads nowhere. */
static const char *const wrappers[] = { PODMAN_HELPERS "/rootlessport", PODMAN_HELPERS "/pasta",
					PODMAN_HELPERS "/conmon" };

static char *compose_drop_in(GError **error)
{
	g_autoptr(GString) text = g_string_new(
		"# From 'b4nsctl setup podman'; 'b4nsctl setup podman --undo' removes it.\n"
		"# These lists repeat Podman's other settings. If you change those, run setup again.\n"
		"[engine]\n");

	for (enum path_list list = 0; list < PATH_LISTS; list++) {
		g_autoptr(GPtrArray) folders = containers_conf_read(list, place(DROP_IN), error);

		if (!folders)
			return NULL;
		g_ptr_array_insert(folders, 0, g_strdup(place(own_paths[list])));
		g_string_append_printf(text, "%s = [\n", containers_conf_get_key(list));
		for (guint i = 0; i < folders->len; i++) {
			g_autofree char *quoted = json_quote(folders->pdata[i]);

			if (!i || !g_str_equal(folders->pdata[i], folders->pdata[0]))
				g_string_append_printf(text, "  %s,\n", quoted);
		}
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

static bool check_in_force(GError **error)
{
	for (enum path_list list = 0; list < PATH_LISTS; list++) {
		g_autoptr(GPtrArray) folders = containers_conf_read(list, NULL, error);

		if (!folders)
			return false;
		if (!g_ptr_array_find_with_equal_func(folders, place(own_paths[list]), g_str_equal,
						      NULL))
			return fail(error,
				    "%s is overridden, by a later file or through CONTAINERS_CONF; "
				    "put %s first in %s there",
				    place(DROP_IN), place(own_paths[list]),
				    containers_conf_get_key(list));
	}
	return true;
}

static bool link_wrappers(const char *hook, GError **error)
{
	for (size_t i = 0; i < G_N_ELEMENTS(wrappers); i++)
		if (!files_link(place(wrappers[i]), hook, error))
			return false;
	return true;
}

static bool apply(const char *hook, bool always, GError **error)
{
	g_autofree char *drop_in = compose_drop_in(error), *definition = compose_hook(hook, always);

	if (!drop_in || !files_make_folder(place(PODMAN_OWN), place(PODMAN_HOOKS), error) ||
	    !files_make_folder(place(PODMAN_OWN), place(PODMAN_HELPERS), error) ||
	    !files_make_folder(place(PODMAN_OWN), place(DROP_INS), error) ||
	    !link_wrappers(hook, error) || !files_write(place(PODMAN_HOOK), definition, error) ||
	    !files_write(place(DROP_IN), drop_in, error) || !check_in_force(error))
		return false;
	printf("Wrote %s. Now:\n\n    podman run %s-p 8080:80 IMAGE\n", place(DROP_IN),
	       always ? "" : "--annotation bypass4netns=true ");
	return true;
}

static bool undo(GError **error)
{
	const char *const files[] = { DROP_IN, PODMAN_HOOK, wrappers[0], wrappers[1], wrappers[2] };
	bool was_set_up = g_file_test(place(DROP_IN), G_FILE_TEST_EXISTS);

	for (size_t i = 0; i < G_N_ELEMENTS(files); i++)
		if (!files_remove(place(files[i]), error))
			return false;
	if (!files_remove_folders(place(PODMAN_OWN), error))
		return false;
	puts(was_set_up ? "Podman's settings are as they were." : "Podman was not set up.");
	return true;
}

static bool check_current(const char *found, GError **error)
{
	g_autofree char *wanted = compose_drop_in(error);

	return wanted && (g_str_equal(found, wanted) ||
			  fail(error,
			       "%s is from an earlier version, or hides a change to hooks_dir, "
			       "helper_binaries_dir or conmon_path",
			       place(DROP_IN)));
}

static const char *check(GError **error)
{
	g_autofree char *found = NULL;

	if (!g_file_get_contents(place(DROP_IN), &found, NULL, NULL) ||
	    !g_file_test(place(PODMAN_HOOK), G_FILE_TEST_EXISTS))
		return NULL;
	if (!g_file_test(place(wrappers[0]), G_FILE_TEST_IS_EXECUTABLE)) {
		fail(error, "b4ns-hook is no longer where the set-up found it");
		return NULL;
	}
	if (!check_current(found, error) || !check_in_force(error))
		return NULL;
	return containers_conf_is_always() ? "set up, for every container" :
					     "set up, for --annotation bypass4netns=true";
}

const struct engine podman_engine = { "podman", "podman", apply,
				      undo,	check,	  containers_conf_is_always };
