#pragma once

#include "network/identity.h"

/* Takes our copy of a program's socket. Returns whether it has ended its connection. */
typedef bool (*sweep_fn)(struct b4ns_container *container, int fd);

struct sweep;

/* Borrows the identity. */
struct sweep *sweep_new(struct b4ns_container *container, const struct identity *identity);
void sweep_free(struct sweep *sweep);

/* Has the loop pass each of the container's sockets to visit, after any sweep that is under way. */
void sweep_start(struct sweep *sweep, sweep_fn visit);
/* Does at once what is left of that. */
void sweep_finish(struct sweep *sweep);
/* The microseconds of work in the last sweep that has ended. */
gint64 sweep_get_cost(const struct sweep *sweep);
