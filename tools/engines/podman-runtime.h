#pragma once

#include <glib.h>

/* Podman and Buildah run this for a runtime's "create". argv is the real runtime's, which it
 * becomes. */
G_NORETURN void podman_run_runtime(char **argv);
