#pragma once

#include <glib.h>
#include <stdbool.h>

/* A container that Podman is starting. A precreate hook is told none of the strings. */
struct podman_start {
	bool always; /* switch it without an annotation too */
	const char *bundle, *id;
	const char *name; /* may be NULL */
	const char *runtime;
};

/* Edits its config.json. */
bool podman_prepare(const struct podman_start *start, GError **error);
/* The same as a precreate hook: config.json from stdin to stdout. */
int podman_precreate(bool always);
/* Hooks that those add for the runtime. */
int podman_await_ports(void);
int podman_refuse(const char *message);
