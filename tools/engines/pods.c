/*
 * Podman starts a pod's members in any order, and tells us of no member before its start. So a link
 * in the infra container's folder leads to that of a member that asked. It lasts as long as both
 * do.
 */
#include "pods.h"

#include <stdlib.h>
#include <unistd.h>

#include "system.h"

#define LINK "bypass4netns-member"

bool pods_is_infra(pid_t pid)
{
	g_auto(GStrv) words = process_read_words(pid, "cmdline");

	return *words && (g_str_equal(*words, "/pause") ||
			  (g_str_equal(*words, "/catatonit") && !g_strcmp0(words[1], "-P")));
}

/* A container's parent is its conmon, which was given the folder. */
static char *find_folder(pid_t pid)
{
	g_autofree char *status = process_read(pid, "status");
	const char *line = strstr(status, "\nPPid:");
	pid_t parent = line ? (pid_t)strtol(line + strlen("\nPPid:"), NULL, 10) : 0;
	g_auto(GStrv) words = process_read_words(parent, "cmdline");

	return g_strdup(system_find_flag(words, "-b"));
}

void pods_remember(pid_t infra, const char *member)
{
	g_autofree char *folder = find_folder(infra), *link = g_build_filename(folder, LINK, NULL);
	g_autofree char *target = g_build_filename("../..", member, NULL);

	if (!*folder)
		return;
	unlink(link);
	if (symlink(target, link) < 0)
		g_debug("cannot make %s", link);
}

bool pods_has_asked(const char *bundle)
{
	g_autofree char *link = bundle ? g_build_filename(bundle, LINK, NULL) : NULL;

	return link && g_file_test(link, G_FILE_TEST_EXISTS);
}
