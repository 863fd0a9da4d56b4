#pragma once

#include "bypass4netns.h"
#include "policy/mapping.h"

/* A published port, reserved on the host. */
struct port {
	struct b4ns_context *context;
	struct mapping mapping;
	int reservation;
	struct b4ns_container *owner; /* the first to listen on it, until that is detached */
};

int port_reserve(struct b4ns_context *context, const struct mapping *mapping, struct port **port);
void port_free(struct port *port);
/* The message for a failure to reserve. */
char *port_explain(const struct mapping *mapping, int error);
/* Binds a socket beside the reservation. */
int port_join(int fd, int family, const struct binding *host);
