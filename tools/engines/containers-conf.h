#pragma once

#include "system.h"

/* What the set-up makes in the user's folder for Podman's settings. */
#define PODMAN_DROP_INS "containers.conf.d"
#define PODMAN_DROP_IN_NAME "zz-bypass4netns.conf"
#define PODMAN_DROP_IN PODMAN_DROP_INS "/" PODMAN_DROP_IN_NAME
#define PODMAN_OWN "bypass4netns"
#define PODMAN_HELPERS PODMAN_OWN "/helpers"
#define PODMAN_CONMON PODMAN_HELPERS "/conmon"
/* What the first release made in its place. */
#define PODMAN_OLD_HOOK PODMAN_OWN "/hooks/bypass4netns.json"

#define containers_conf_place(name) system_place_config("containers", name)

/* Whether Podman was set up with --always. */
bool containers_conf_is_always(void);

/* Fills an empty list with helper_binaries_dir as it is without us, for a Podman before 4.8. */
bool containers_conf_read_helpers(GPtrArray *list, GError **error);
