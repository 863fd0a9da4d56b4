/* Asks Podman about itself. Where it finds its settings and programs varies by release and build.
 */
#include "podman-info.h"

#include <errno.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "containers-conf.h"
#include "helpers.h"

static char *run(const char *const *argv, const char *config_home, GError **error)
{
	g_auto(GStrv) environment = g_get_environ();
	g_autofree char *output = NULL, *errors = NULL;
	const char *last_line;
	int status;

	if (config_home)
		environment = g_environ_setenv(environment, "XDG_CONFIG_HOME", config_home, true);
	if (!g_spawn_sync("/", (char **)argv, environment, G_SPAWN_SEARCH_PATH, NULL, NULL, &output,
			  &errors, &status, NULL)) {
		fail(error, "podman is not installed, or not on PATH");
		return NULL;
	}
	if (status == 0)
		return g_steal_pointer(&output);
	last_line = strrchr(g_strchomp(errors), '\n');
	fail(error, "'podman info' fails: %s", last_line ? last_line + 1 : errors);
	return NULL;
}

/* Fills a new folder with a link to each entry of the user's folder with this name, but one. */
static bool mirror(const char *root, const char *name, const char *except)
{
	g_autofree char *folder = g_build_filename(root, "containers", name, NULL);
	g_autoptr(GDir) entries = g_dir_open(containers_conf_place(name), 0, NULL);
	const char *entry;

	if (mkdir(folder, 0700) < 0)
		return false;
	while (entries && (entry = g_dir_read_name(entries))) {
		g_autofree char *target =
			g_build_filename(containers_conf_place(name), entry, NULL);
		g_autofree char *link = g_build_filename(folder, entry, NULL);

		if (!g_str_equal(entry, except) && symlink(target, link) < 0)
			return false;
	}
	return true;
}

static int remove_entry(const char *path, G_GNUC_UNUSED const struct stat *status,
			G_GNUC_UNUSED int kind, G_GNUC_UNUSED struct FTW *place)
{
	return remove(path);
}

static char *run_as_before(const char *const *argv, GError **error)
{
	g_autofree char *root = g_dir_make_tmp("bypass4netns-XXXXXX", error);
	char *output = NULL;

	if (!root)
		return NULL;
	if (mirror(root, "", PODMAN_DROP_INS) && mirror(root, PODMAN_DROP_INS, PODMAN_DROP_IN_NAME))
		output = run(argv, root, error);
	else
		fail(error, "cannot write in %s: %s", root, g_strerror(errno));
	nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
	return output;
}

JsonObject *podman_info_ask(const char *runtime, bool as_before, GError **error)
{
	g_autofree char *flag = runtime ? g_strconcat("--runtime=", runtime, NULL) : NULL;
	const char *const argv[] = {
		"podman", "--remote=false", "info", "--format=json", flag, NULL
	};
	g_autofree char *output = as_before ? run_as_before(argv, error) : run(argv, NULL, error);
	JsonObject *info = output ? json_read_object(output, strlen(output), error) : NULL;

	if (output && !info)
		g_prefix_error(error, "cannot read what 'podman info' says: ");
	return info;
}

bool podman_info_can_append(JsonObject *info)
{
	const char *version = json_find_string(info, PATH("version", "Version"));

	return !version || strverscmp(version, "4.8") >= 0;
}

/* Podman does not say where rootlessport is, but keeps it by its own program or by netavark. */
char *podman_info_find_helper(JsonObject *info, const char *name)
{
	const char *said = json_find_string(info, PATH("host", name, "executable"));
	const char *netavark = json_find_string(info, PATH("host", "networkBackendInfo", "path"));
	g_autofree char *podman = g_find_program_in_path("podman");
	g_autoptr(GPtrArray) listed = g_ptr_array_new_with_free_func(g_free);
	g_autofree char *last = netavark ? g_path_get_dirname(netavark) : NULL;

	if (said)
		return *said ? g_strdup(said) : NULL;
	if (!podman_info_can_append(info))
		containers_conf_read_helpers(listed, NULL);
	return helpers_find(name, listed, podman, last);
}
