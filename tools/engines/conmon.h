#pragma once

#include <glib.h>

/* Podman runs this in place of conmon. It ends by executing the real one. */
G_NORETURN void conmon_wrap(char **argv);
