#pragma once

#include <glib.h>
#include <stdbool.h>

/* What the set-up makes in the user's folder for Podman's settings. */
#define PODMAN_DROP_INS "containers.conf.d"
#define PODMAN_DROP_IN_NAME "zz-bypass4netns.conf"
#define PODMAN_DROP_IN PODMAN_DROP_INS "/" PODMAN_DROP_IN_NAME
#define PODMAN_OWN "bypass4netns"
#define PODMAN_HOOKS PODMAN_OWN "/hooks"
#define PODMAN_HOOK PODMAN_HOOKS "/bypass4netns.json"
#define PODMAN_HELPERS PODMAN_OWN "/helpers"
#define PODMAN_RUNTIMES PODMAN_OWN "/runtimes"

#define HOOKS_KEY "hooks_dir"
#define HELPERS_KEY "helper_binaries_dir"

/* The path of a file in that folder. It lasts as long as the program. */
const char *containers_conf_place(const char *name);

/* Whether our hook was set up with --always. */
bool containers_conf_is_always(void);

/* Fills an empty list with what one of those keys has without us, for a Podman before 4.8. */
bool containers_conf_read(const char *key, GPtrArray *list, GError **error);
