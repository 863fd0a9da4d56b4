#pragma once

#include <glib.h>
#include <stdbool.h>

/* A TCP port that Docker has had RootlessKit open on the host. */
struct forward {
	char ip[64];
	int host, container;
};

/* The struct forward of each proxy that leads to one of these addresses. */
GArray *rootlesskit_list(const char *const *addresses);
bool rootlesskit_release(const GArray *forwards, GError **error);
