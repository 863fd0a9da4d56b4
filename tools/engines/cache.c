/* A file holds a digest and an answer. The digest's start names it, so there are at most 256. */
#include "cache.h"

#include <sys/stat.h>

#include "system.h"

static char *digest(const char *program, const char *question)
{
	g_autofree char *path = g_find_program_in_path(program), *text = NULL;
	struct stat status;

	if (!path || stat(path, &status) < 0)
		return NULL;
	text = g_strdup_printf("%jx %jx %jx.%lx %s", (uintmax_t)status.st_dev,
			       (uintmax_t)status.st_ino, (uintmax_t)status.st_ctim.tv_sec,
			       status.st_ctim.tv_nsec, question);
	return g_compute_checksum_for_string(G_CHECKSUM_SHA256, text, -1);
}

static char *locate(const char *key)
{
	g_autofree char *name = key ? g_strdup_printf("cache-%.2s", key) : NULL;

	return name ? system_place(name) : NULL;
}

char *cache_get(const char *program, const char *question)
{
	g_autofree char *key = digest(program, question), *path = locate(key), *text = NULL;

	if (!path || !g_file_get_contents(path, &text, NULL, NULL) || !g_str_has_prefix(text, key))
		return NULL;
	return g_strdup(text + strlen(key));
}

void cache_put(const char *program, const char *question, const char *answer)
{
	g_autofree char *key = digest(program, question), *path = locate(key);
	g_autofree char *text = g_strconcat(key, answer, NULL);

	if (path)
		g_file_set_contents_full(path, text, -1, G_FILE_SET_CONTENTS_CONSISTENT, 0600,
					 NULL);
}
