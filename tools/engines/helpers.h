#pragma once

#include <glib.h>

#define HELPERS_VARIABLE "CONTAINERS_HELPER_BINARY_DIR"
/* In the folder of the wrappers, the folder that has a link to each real program. */
#define HELPERS_WRAPPED "wrapped"

/*
 * Looks for one of Podman's helper programs, other than ours: in the first folders, in those that
 * go with the program podman, in the last one, and on PATH. All but name may be NULL.
 */
char *helpers_find(const char *name, const GPtrArray *first, const char *podman, const char *last);
/* For a wrapper: the helper that our parent, Podman, would have run in its place. NULL if none. */
char *helpers_find_wrapped(const char *name);
