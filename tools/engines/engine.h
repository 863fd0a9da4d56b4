#pragma once

#include <glib.h>

#include "setup.h"

/* The set-up of one engine. apply and undo print what they have done. */
struct engine {
	const char *name;
	const char *program; /* by which we know that it is installed */
	bool (*apply)(const char *hook, bool always, GError **error);
	bool (*undo)(GError **error);
	/* Fails with what is wrong, or else says which containers are switched. */
	const char *(*check)(GError **error);
};

extern const struct engine podman_engine, docker_engine;
