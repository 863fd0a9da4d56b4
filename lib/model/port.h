#pragma once

#include "bypass4netns.h"
#include "policy/mapping.h"

/* A published port, reserved on the host. Counts references. */
struct port {
	struct mapping mapping; /* first, as the key */
	struct reservation *reservation;
	struct b4ns_container
		*_Atomic owner; /* the first to listen on it, until that is detached */
};

/* With beside, a listener of ours has the port, and is to be joined. */
int port_reserve(struct b4ns_context *context, const struct mapping *mapping, bool beside,
		 struct port **port);
/* For a mapping with the same host side, which shares the reservation. */
struct port *port_inherit(struct port *from, const struct mapping *mapping);
struct port *port_ref(struct port *port);
void port_unref(struct port *port);

/* Whether the container is the owner, or could become it. */
bool port_is_open_to(const struct port *port, const struct b4ns_container *container);
/* Makes it the owner, unless another is. */
bool port_take(struct port *port, struct b4ns_container *container);

/* The message for a failure to reserve. */
char *port_explain(const struct mapping *mapping, int error);
/* Binds a socket beside the reservation. */
int port_join(int fd, int family, const struct binding *host);
