#pragma once

#include "spec.h"

/* What a container may have been given that our seccomp profile or our ports would get in the way
 * of. */
enum grant {
	GRANT_NET_ADMIN = 1 << 0,
	GRANT_NET_RAW = 1 << 1,
	GRANT_SYS_ADMIN = 1 << 2,
	GRANT_UNCONFINED = 1 << 3,
	GRANT_IO_URING = 1 << 4,
};

/* Describes the first of these grants that the container has, as "it can ...". NULL if it has none.
 */
const char *grants_find(const struct spec *spec, unsigned int grants);
