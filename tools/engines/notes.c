/* Nothing tells us when such a container ends, so one file holds the latest notes, the oldest
 * first. */
#include "notes.h"

#include "system.h"

#define FILE_NAME "notes"

enum { MOST_NOTES = 1024 };

static GKeyFile *load(int fd)
{
	g_autofree char *text = system_reread(fd);
	GKeyFile *file = g_key_file_new();

	g_key_file_load_from_data(file, text, strlen(text), 0, NULL);
	return file;
}

void notes_put(const char *id, const char *text)
{
	auto_fd fd = system_lock(FILE_NAME, text);
	g_autoptr(GKeyFile) file = load(fd);
	g_autofree char *group = g_uri_escape_string(id, NULL, FALSE), *data = NULL;
	g_autofree char *valid = text ? g_utf8_make_valid(text, -1) : NULL;
	g_auto(GStrv) all = NULL;
	gsize count;

	if (!g_key_file_remove_group(file, group, NULL) && !text)
		return;
	all = g_key_file_get_groups(file, &count);
	if (count >= MOST_NOTES)
		g_key_file_remove_group(file, all[0], NULL);
	if (text)
		g_key_file_set_string(file, group, "why", valid);
	data = g_key_file_to_data(file, NULL, NULL);
	system_rewrite(fd, data);
}

char *notes_get(const char *id)
{
	auto_fd fd = system_lock(FILE_NAME, false);
	g_autoptr(GKeyFile) file = load(fd);
	g_autofree char *group = g_uri_escape_string(id, NULL, FALSE);

	return g_key_file_get_string(file, group, "why", NULL);
}
