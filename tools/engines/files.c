/* Writes into a user's home, and keeps a journal so that a set-up that fails changes nothing. */
#include "files.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "file.h"

#define LIST "folders"

/* What a path was: a file with this text, a link to this target, or neither. */
struct entry {
	char *path, *text, *target;
	mode_t mode; /* of a file that was removed */
};

static GSList *journal; /* of struct entry, the latest first */

static struct entry *record(const char *path, const char *text, const char *target)
{
	struct entry entry = { g_strdup(path), g_strdup(text), g_strdup(target) };

	journal = g_slist_prepend(journal, g_memdup2(&entry, sizeof(entry)));
	return journal->data;
}

static bool restore(const struct entry *entry)
{
	if (entry->text)
		return file_write(entry->path, entry->text, entry->mode, NULL);
	return entry->target ? symlink(entry->target, entry->path) == 0 : remove(entry->path) == 0;
}

void files_roll_back(void)
{
	for (const GSList *item = journal; item; item = item->next)
		if (!restore(item->data))
			g_printerr("cannot restore %s\n", ((struct entry *)item->data)->path);
}

bool files_read(const char *path, char **text, GError **error)
{
	g_autoptr(GError) failure = NULL;
	gsize length;

	if (!g_file_get_contents(path, text, &length, &failure))
		return failure->code == G_FILE_ERROR_NOENT || fail(error, "%s", failure->message);
	return strlen(*text) == length || fail(error, "cannot use %s: it is not UTF-8", path);
}

bool files_write(const char *path, const char *text, GError **error)
{
	g_autofree char *before = NULL, *real = NULL;
	bool written;

	if (!files_read(path, &before, error))
		return false;
	if (g_strcmp0(before, text) == 0)
		return true;
	/* Even a write that fails may have made the file that a link leads to. */
	written = file_write(path, text, 0600, error);
	real = realpath(path, NULL);
	if (real && (written || !before))
		record(real, before, NULL);
	return written;
}

bool files_write_script(const char *path, const char *text, GError **error)
{
	return files_write(path, text, error) &&
	       ((chmod(path, 0700) == 0 && access(path, X_OK) == 0) ||
		fail(error, "the engine could not execute %s: %s; is it mounted with noexec?", path,
		     g_strerror(errno)));
}

bool files_remove(const char *path, GError **error)
{
	g_autofree char *target = g_file_read_link(path, NULL), *text = NULL;
	struct stat status;

	if (!target && !files_read(path, &text, error))
		return false;
	if (!target && !text)
		return true;
	if (lstat(path, &status) < 0 || unlink(path) < 0)
		return fail(error, "cannot remove %s: %s", path, g_strerror(errno));
	record(path, text, target)->mode = status.st_mode & ACCESSPERMS;
	return true;
}

bool files_link(const char *path, const char *target, GError **error)
{
	if (!files_remove(path, error))
		return false;
	if (symlink(target, path) < 0)
		return fail(error, "cannot make %s: %s", path, g_strerror(errno));
	record(path, NULL, NULL);
	return true;
}

/* Puts each folder that it makes in made, after those that are inside it. */
static bool make(const char *folder, GString *made, GError **error) /* NOLINT(misc-no-recursion) */
{
	g_autofree char *parent = g_path_get_dirname(folder);

	if (g_file_test(folder, G_FILE_TEST_IS_DIR))
		return true;
	if (!make(parent, made, error))
		return false;
	if (mkdir(folder, 0700) < 0)
		return fail(error, "cannot make %s: %s", folder, g_strerror(errno));
	record(folder, NULL, NULL);
	g_string_prepend(g_string_prepend_c(made, '\n'), folder);
	return true;
}

bool files_make_folder(const char *own, const char *folder, GError **error)
{
	g_autofree char *list = g_build_filename(own, LIST, NULL), *before = NULL;
	g_autoptr(GString) made = g_string_new(NULL);

	return make(own, made, error) && make(folder, made, error) &&
	       files_read(list, &before, error) &&
	       files_write(list, g_string_append(made, before ? before : "")->str, error);
}

bool files_remove_folders(const char *own, GError **error)
{
	g_autofree char *list = g_build_filename(own, LIST, NULL), *text = NULL;
	g_auto(GStrv) folders = NULL;

	if (!files_read(list, &text, error) || !files_remove(list, error))
		return false;
	folders = g_strsplit(text ? text : "", "\n", -1);
	for (GStrv folder = folders; *folder; folder++)
		rmdir(*folder);
	return true;
}
