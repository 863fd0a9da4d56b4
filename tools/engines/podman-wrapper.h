#pragma once

#include "wrapper.h"

/* Each prepares the container, and then becomes the real program, whose argv it is given. */
G_NORETURN void podman_wrap_conmon(char **argv, enum scope scope);
G_NORETURN void podman_wrap_runtime(char **argv, enum scope scope);
