/*
 * Unless it is told not to, as Podman does, pasta takes connections to the gateway to the host's
 * loopback. Nothing in the container shows which, and pasta's namespaces are closed to us. So we
 * read the command lines, and leave the gateway alone if any pasta at all might be mapping it.
 */
#include "network/pasta.h"

#include <glib.h>
#include <string.h>

#include "sys/procfs.h"

static bool maps_gateway(pid_t pid)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/cmdline", pid), *words = NULL;
	const char *name;
	gsize length;

	if (!g_file_get_contents(path, &words, &length, NULL))
		return false;
	name = strrchr(words, '/') ? strrchr(words, '/') + 1 : words;
	if (!g_str_has_prefix(name, "pasta"))
		return false;
	for (const char *word = words; word < words + length; word += strlen(word) + 1)
		if (g_str_equal(word, "--no-map-gw"))
			return false;
	return true;
}

static bool visit_process(pid_t pid, void *data)
{
	bool *found = data;

	*found = maps_gateway(pid);
	return !*found;
}

bool pasta_may_map_gateway(void)
{
	bool found = false;

	return procfs_foreach_process(visit_process, &found) < 0 || found;
}
