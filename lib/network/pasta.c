/*
 * Unless it is told not to, as Podman does, pasta takes connections to the gateway to the host's
 * loopback. Nothing in the container shows which, and pasta's namespaces are closed to us. So we
 * read the command lines, and leave the gateway alone if any pasta at all might be mapping it.
 */
#include "network/pasta.h"

#include <glib.h>
#include <string.h>

static bool maps_gateway(const char *pid)
{
	g_autofree char *path = g_strconcat("/proc/", pid, "/cmdline", NULL), *words = NULL;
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

bool pasta_may_map_gateway(void)
{
	g_autoptr(GDir) all = g_dir_open("/proc", 0, NULL);
	const char *name;

	while (all && (name = g_dir_read_name(all)))
		if (g_ascii_isdigit(*name) && maps_gateway(name))
			return true;
	return !all;
}
