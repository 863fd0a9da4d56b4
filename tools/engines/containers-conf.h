#pragma once

#include <glib.h>

enum folder_list { HOOK_FOLDERS, HELPER_FOLDERS, FOLDER_LISTS };

/* Its key in the table "engine". */
const char *containers_conf_get_key(enum folder_list list);
/* The folders that Podman would search, if there were no file named without, which may be NULL. */
GPtrArray *containers_conf_read(enum folder_list list, const char *without, GError **error);
