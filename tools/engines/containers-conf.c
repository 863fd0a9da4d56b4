/*
 * Before 4.8, Podman can neither add to a list in its settings nor show one. For those releases,
 * which no longer change, we read its defaults and each containers.conf in their order.
 */
#include "containers-conf.h"

#include "fail.h"
#include "toml.h"

static const char *const default_helpers[] = { "/usr/local/libexec/podman", "/usr/local/lib/podman",
					       "/usr/libexec/podman", "/usr/lib/podman", NULL };

static bool says(const char *name, const char *words)
{
	g_autofree char *text = NULL;

	return g_file_get_contents(containers_conf_place(name), &text, NULL, NULL) &&
	       strstr(text, words);
}

bool containers_conf_is_always(void)
{
	return says(PODMAN_CONMON, " --always podman-") || says(PODMAN_OLD_HOOK, "\"--always\"");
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

bool containers_conf_read_helpers(GPtrArray *list, GError **error)
{
	g_autoptr(GPtrArray) files = list_files();

	for (const char *const *folder = default_helpers; *folder; folder++)
		g_ptr_array_add(list, g_strdup(*folder));
	for (guint i = 0; i < files->len; i++) {
		const char *file = files->pdata[i];
		g_autofree char *text = NULL;

		if (g_str_equal(file, containers_conf_place(PODMAN_DROP_IN)) ||
		    !g_file_test(file, G_FILE_TEST_IS_REGULAR))
			continue;
		if (!g_file_get_contents(file, &text, NULL, error))
			return false;
		if (!toml_read_list(text, "engine.helper_binaries_dir", list, error)) {
			g_prefix_error(error, "cannot read %s: ", file);
			return false;
		}
	}
	return true;
}
