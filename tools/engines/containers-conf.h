#pragma once

#include <glib.h>
#include <stdbool.h>

enum path_list { HOOK_FOLDERS, HELPER_FOLDERS, CONMON_PATHS, PATH_LISTS };

/* What the set-up makes in the user's folder for Podman's settings. */
#define PODMAN_OWN "bypass4netns"
#define PODMAN_HOOKS PODMAN_OWN "/hooks"
#define PODMAN_HOOK PODMAN_HOOKS "/bypass4netns.json"
#define PODMAN_HELPERS PODMAN_OWN "/helpers"

/* The path of a file in that folder. It lasts as long as the program. */
const char *containers_conf_place(const char *name);
/* If path ends in name, takes the rest for that folder, whatever the environment says. */
void containers_conf_infer_folder(const char *path, const char *name);

/* Whether our hook was set up with --always. */
bool containers_conf_is_always(void);

/* Its key in the table "engine". */
const char *containers_conf_get_key(enum path_list list);
/* The paths that Podman would search, if there were no file named without, which may be NULL. */
GPtrArray *containers_conf_read(enum path_list list, const char *without, GError **error);
/* The program that our parent, Podman, would have run if the set-up had not put us first. */
char *containers_conf_find_real(enum path_list list, const char *name, GError **error);
