#pragma once

#include <glib.h>
#include <stdbool.h>

/* Each prepares the container, and then becomes the real program, whose argv it is given. */
G_NORETURN void podman_wrap_conmon(char **argv, bool always);
G_NORETURN void podman_wrap_runtime(char **argv, bool always);
