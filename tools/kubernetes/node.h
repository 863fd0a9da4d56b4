#pragma once

#include <glib.h>
#include <stdbool.h>

/* The config file of the one containerd that runs beside a kubelet, or NULL with an error. */
char *node_find_config(GError **error);
/* Whether a containerd is running that started before the last change to this, its config file. */
bool node_is_outdated(const char *config);
/* Whether a containerd runs with this config file, or any of the user's pods does. */
bool node_is_running(const char *config);
