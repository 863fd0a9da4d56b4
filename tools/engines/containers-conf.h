#pragma once

#include <glib.h>

enum folder_list { HOOK_FOLDERS, HELPER_FOLDERS, FOLDER_LISTS };

#define PODMAN_HOOK "bypass4netns/hooks/bypass4netns.json"

/* The path of a file in the user's folder for Podman's settings. It lasts as long as the program.
 */
const char *containers_conf_place(const char *name);
/* Its key in the table "engine". */
const char *containers_conf_get_key(enum folder_list list);
/* The folders that Podman would search, if there were no file named without, which may be NULL. */
GPtrArray *containers_conf_read(enum folder_list list, const char *without, GError **error);
