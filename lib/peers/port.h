#pragma once

#include "bypass4netns.h"
#include "policy/mapping.h"

/* A published port, reserved on the host. */
struct port {
	struct mapping mapping;
	struct reservation *reservation;
	struct b4ns_container *owner; /* the first to listen on it, until that is detached */
};

/* With beside, a listener of ours has the port, and is to be joined. */
int port_reserve(struct b4ns_context *context, const struct mapping *mapping, bool beside,
		 struct port **port);
/* For a mapping with the same host side, which shares the reservation. */
struct port *port_inherit(const struct port *from, const struct mapping *mapping);
void port_free(struct port *port);
/* The message for a failure to reserve. */
char *port_explain(const struct mapping *mapping, int error);
/* Binds a socket beside the reservation. */
int port_join(int fd, int family, const struct binding *host);
