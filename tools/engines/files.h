#pragma once

#include <glib.h>
#include <stdbool.h>

/*
 * What the set-up changes in a user's home. own is the folder that holds the set-up's own files
 * for one engine; it also has a list of the folders that were made, so that they can be removed.
 */
bool files_make_folder(const char *own, const char *folder, GError **error);
/* Replaces a file whole or not at all. It keeps its mode, and a link to it stays a link. */
bool files_write(const char *path, const char *text, GError **error);
/* Succeeds if there is no such file. */
bool files_remove(const char *path, GError **error);
/* Removes the folders that were made for own, if they are empty. */
void files_remove_folders(const char *own);
