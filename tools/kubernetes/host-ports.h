#pragma once

#include <glib.h>
#include <stdbool.h>

/* ranges is such as "80,8000-8099", or "" for none. */
bool host_ports_check(const char *ranges, GError **error);
/* The pod's TCP hostPorts that are within the ranges, each as the daemon takes it. */
GStrv host_ports_list(const char *sandbox, const char *ranges);
