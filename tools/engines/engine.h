#pragma once

#include <glib.h>

#include "setup.h"

/* The set-up of one engine. apply and undo print what they have done. */
struct engine {
	const char *name;
	const char *program; /* by which we know that it is installed */
	bool (*apply)(const char *hook, bool always, GError **error);
	bool (*undo)(GError **error);
	/* Says which containers are switched. NULL, and no error, if it is not set up at all. */
	const char *(*check)(GError **error);
};

extern const struct engine podman_engine, docker_engine;
