/* Podman's lists of paths, from its defaults and each containers.conf in its order. */
#include "containers-conf.h"

#include <stdlib.h>
#include <unistd.h>

#include "fail.h"
#include "toml.h"

static const struct {
	const char *key, *defaults[9];
} lists[PATH_LISTS] = {
	[HOOK_FOLDERS] = { "hooks_dir", { "/usr/share/containers/oci/hooks.d" } },
	[HELPER_FOLDERS] = { "helper_binaries_dir",
			     { "/usr/local/libexec/podman", "/usr/local/lib/podman",
			       "/usr/libexec/podman", "/usr/lib/podman" } },
	[CONMON_PATHS] = { "conmon_path",
			   { "/usr/libexec/podman/conmon", "/usr/local/libexec/podman/conmon",
			     "/usr/local/lib/podman/conmon", "/usr/bin/conmon", "/usr/sbin/conmon",
			     "/usr/local/bin/conmon", "/usr/local/sbin/conmon",
			     "/run/current-system/sw/bin/conmon" } },
};

static char *inferred_folder;

const char *containers_conf_get_key(enum path_list list)
{
	return lists[list].key;
}

const char *containers_conf_place(const char *name)
{
	g_autofree char *path = inferred_folder ? g_build_filename(inferred_folder, name, NULL) :
						  g_build_filename(g_get_user_config_dir(),
								   "containers", name, NULL);

	return g_intern_string(path);
}

void containers_conf_infer_folder(const char *path, const char *name)
{
	if (g_str_has_suffix(path, name))
		inferred_folder = g_strndup(path, strlen(path) - strlen(name));
}

bool containers_conf_is_always(void)
{
	g_autofree char *hook = NULL;

	return g_file_get_contents(containers_conf_place(PODMAN_HOOK), &hook, NULL, NULL) &&
	       strstr(hook, "\"--always\"");
}

static int compare(const void *one, const void *other)
{
	return strcmp(*(char *const *)one, *(char *const *)other);
}

static void add_with_drop_ins(GPtrArray *files, const char *file)
{
	g_autoptr(GPtrArray) more = g_ptr_array_new_with_free_func(g_free);
	g_autofree char *folder = g_strconcat(file, ".d", NULL);
	g_autoptr(GDir) entries = g_dir_open(folder, 0, NULL);
	const char *name;

	g_ptr_array_add(files, g_strdup(file));
	while (entries && (name = g_dir_read_name(entries)))
		if (g_str_has_suffix(name, ".conf"))
			g_ptr_array_add(more, g_build_filename(folder, name, NULL));
	g_ptr_array_sort(more, compare);
	g_ptr_array_extend_and_steal(files, g_steal_pointer(&more));
}

static GPtrArray *list_files(void)
{
	const char *only = g_getenv("CONTAINERS_CONF"),
		   *last = g_getenv("CONTAINERS_CONF_OVERRIDE");
	GPtrArray *files = g_ptr_array_new_with_free_func(g_free);

	if (only && *only) {
		g_ptr_array_add(files, g_strdup(only));
	} else {
		g_ptr_array_add(files, g_strdup("/usr/share/containers/containers.conf"));
		add_with_drop_ins(files, "/etc/containers/containers.conf");
		add_with_drop_ins(files, containers_conf_place("containers.conf"));
	}
	if (last && *last)
		g_ptr_array_add(files, g_strdup(last));
	return files;
}

GPtrArray *containers_conf_read(enum path_list list, const char *without, GError **error)
{
	g_autoptr(GPtrArray) folders = g_ptr_array_new_with_free_func(g_free), files = list_files();
	g_autofree char *key = g_strconcat("engine.", lists[list].key, NULL);

	for (const char *const *folder = lists[list].defaults; *folder; folder++)
		g_ptr_array_add(folders, g_strdup(*folder));
	for (guint i = 0; i < files->len; i++) {
		const char *file = files->pdata[i];
		g_autofree char *text = NULL;

		if (g_strcmp0(file, without) == 0 || !g_file_test(file, G_FILE_TEST_IS_REGULAR))
			continue;
		if (!g_file_get_contents(file, &text, NULL, error))
			return NULL;
		if (!toml_read_list(text, key, folders, error)) {
			g_prefix_error(error, "cannot read %s: ", file);
			return NULL;
		}
	}
	return g_steal_pointer(&folders);
}

static char *resolve(const char *folder, const char *name)
{
	g_autofree char *link = g_strdup_printf("/proc/%d/exe", getppid()), *beside = NULL;
	g_autofree char *podman = NULL;

	if (!g_str_has_prefix(folder, "$BINDIR") || !(podman = g_file_read_link(link, NULL)))
		return g_build_filename(folder, name, NULL);
	beside = g_path_get_dirname(podman);
	return g_build_filename(beside, folder + strlen("$BINDIR"), name, NULL);
}

static bool is_another(const char *path)
{
	g_autofree char *real = path ? realpath(path, NULL) : NULL;

	return real && g_file_test(real, G_FILE_TEST_IS_REGULAR) &&
	       !g_str_has_suffix(real, "/b4ns-hook");
}

char *containers_conf_find_real(enum path_list list, const char *name, GError **error)
{
	g_autoptr(GPtrArray) paths = containers_conf_read(list, NULL, error);

	for (guint i = 0; paths && i <= paths->len; i++) {
		g_autofree char *path = i == paths->len	     ? g_find_program_in_path(name) :
					list == CONMON_PATHS ? g_strdup(paths->pdata[i]) :
							       resolve(paths->pdata[i], name);

		if (is_another(path))
			return g_steal_pointer(&path);
	}
	if (paths)
		fail(error, "%s is not installed", name);
	return NULL;
}
