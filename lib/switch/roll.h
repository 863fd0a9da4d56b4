#pragma once

#include <glib.h>
#include <stdint.h>

#include "container.h"

/* The container's roll of this name, from the store or new; or a negative errno. */
int roll_open(struct b4ns_container *container, const char *name);
int roll_add(int roll, int fd, uint64_t cookie);
/* The cookies of the sockets that still exist, sorted; NULL if we cannot tell. */
GArray *roll_call(int roll);
/* Of those, the ones that are neither connected nor listening. */
GArray *roll_call_closed(int roll, size_t most);
bool roll_has(GArray *cookies, uint64_t cookie);
