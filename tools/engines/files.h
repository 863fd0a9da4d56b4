#pragma once

#include <glib.h>
#include <stdbool.h>

/*
 * What the set-up changes in a user's home. Whatever these calls make, only the user can read.
 * own is the folder that holds the set-up's own files for one engine; it also has a list of the
 * folders that were made, so that they can be removed.
 */
bool files_make_folder(const char *own, const char *folder, GError **error);
/* Removes the folders that were made for own, if they are empty. This cannot be rolled back. */
bool files_remove_folders(const char *own, GError **error);

/* Sets *text to NULL if there is no such file. Fails if the file has a NUL byte. */
bool files_read(const char *path, char **text, GError **error);
/* An existing file keeps its mode, owner and links. */
bool files_write(const char *path, const char *text, GError **error);
bool files_write_script(const char *path, const char *text, GError **error);
/* Makes path a symbolic link, in place of whatever it was. */
bool files_link(const char *path, const char *target, GError **error);
/* Does not follow a link. Succeeds if there is no such file. */
bool files_remove(const char *path, GError **error);

/* Takes back every change that these calls have made. */
void files_roll_back(void);
