#pragma once

#include "spec.h"

/* What Podman's storage says of a container; a precreate hook is told none of it. */
struct stored {
	char *id;
	char *name;	      /* may be NULL */
	JsonObject *manifest; /* of its image; may be NULL */
};

typedef struct stored stored_t;
void storage_clear(struct stored *stored);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(stored_t, storage_clear)

bool storage_look_up(const struct spec *spec, struct stored *stored);
