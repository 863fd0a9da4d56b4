/* Writes into a user's home so that it can be undone. */
#include "files.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "json.h"

#define LIST "folders"

static char *read_list(const char *path)
{
	char *text = NULL;

	return g_file_get_contents(path, &text, NULL, NULL) ? text : g_strdup("");
}

/* Puts each that was missing in made, after those that are inside it. */
static bool make(const char *folder, GString *made, GError **error)
{
	g_autoptr(GString) missing = g_string_new(NULL);
	char *path = g_strdup(folder);

	while (!g_file_test(path, G_FILE_TEST_EXISTS)) {
		g_autofree char *child = path;

		g_string_append_printf(missing, "%s\n", child);
		path = g_path_get_dirname(child);
	}
	g_free(path);
	g_string_prepend(made, missing->str);
	return g_mkdir_with_parents(folder, 0755) == 0 ||
	       fail(error, "cannot make %s: %s", folder, g_strerror(errno));
}

bool files_make_folder(const char *own, const char *folder, GError **error)
{
	g_autofree char *list = g_build_filename(own, LIST, NULL), *before = read_list(list);
	g_autoptr(GString) made = g_string_new(before);

	return make(own, made, error) && make(folder, made, error) &&
	       files_write(list, made->str, error);
}

bool files_write(const char *path, const char *text, GError **error)
{
	g_autofree char *real = realpath(path, NULL);
	g_autoptr(GError) failure = NULL;
	struct stat status = { .st_mode = 0644 };

	if (real && (stat(real, &status) < 0 || access(real, W_OK) < 0))
		return fail(error, "cannot write %s: %s", path, g_strerror(errno));
	if (!g_file_set_contents_full(real ? real : path, text, -1, G_FILE_SET_CONTENTS_CONSISTENT,
				      (int)(status.st_mode & ACCESSPERMS), &failure))
		return fail(error, "cannot write %s: %s", path, failure->message);
	if (real)
		chmod(real, status.st_mode & ACCESSPERMS);
	return true;
}

bool files_remove(const char *path, GError **error)
{
	return unlink(path) == 0 || errno == ENOENT ||
	       fail(error, "cannot remove %s: %s", path, g_strerror(errno));
}

void files_remove_folders(const char *own)
{
	g_autofree char *list = g_build_filename(own, LIST, NULL), *text = read_list(list);
	g_auto(GStrv) folders = g_strsplit(text, "\n", -1);

	unlink(list);
	for (GStrv folder = folders; *folder; folder++)
		rmdir(*folder);
}
