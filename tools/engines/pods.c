/*
 * Podman starts a pod's members in any order, and tells us of no member before its start. So a link
 * in the infra container's folder leads to that of a member that the next start must know of. It
 * lasts as long as both do.
 */
#include "pods.h"

#include <stdlib.h>
#include <unistd.h>

#include "system.h"

bool pods_is_infra_spec(const struct spec *spec)
{
	JsonArray *words =
		json_get_list(json_find_object(spec->root, PATH("process")), "args", G_TYPE_STRING);
	guint count = json_list_length(words);
	const char *program = count ? json_array_get_string_element(words, 0) : "";

	return g_str_equal(program, "/pause") ||
	       (g_str_equal(program, "/catatonit") && count > 1 &&
		g_str_equal(json_array_get_string_element(words, 1), "-P"));
}

/* Its command line would not do, since a member may start before the runtime has run its program.
 */
bool pods_is_infra(pid_t pid)
{
	g_autofree char *folder = pods_find_folder(pid);
	g_auto(spec_t) spec = { 0 };

	return folder && spec_read_bundle(&spec, folder, NULL) && pods_is_infra_spec(&spec);
}

/* A container's parent is its conmon, which was given the folder. */
char *pods_find_folder(pid_t pid)
{
	g_autofree char *status = process_read(pid, "status");
	const char *line = strstr(status, "\nPPid:");
	pid_t parent = line ? (pid_t)strtol(line + strlen("\nPPid:"), NULL, 10) : 0;
	g_auto(GStrv) words = process_read_words(parent, "cmdline");

	return *system_find_flag(words, "-b") ? g_strdup(system_find_flag(words, "-b")) : NULL;
}

void pods_mark(const char *folder, const char *mark, const char *member)
{
	g_autofree char *link = g_build_filename(folder, mark, NULL);
	g_autofree char *target = g_build_filename("../..", member, NULL);

	unlink(link);
	if (folder && symlink(target, link) < 0)
		g_debug("cannot make %s", link);
}

bool pods_has_mark(const char *folder, const char *mark)
{
	g_autofree char *link = g_build_filename(folder, mark, NULL);

	return folder && g_file_test(link, G_FILE_TEST_EXISTS);
}
