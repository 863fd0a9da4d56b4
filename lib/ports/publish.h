#pragma once

#include "ports/dial.h"
#include "ports/expose.h"
#include "ports/listener.h"

/* One of the group that takes this TCP address, if all that do are direct. */
const struct listener *publish_find_direct(const GPtrArray *group, const struct address *dialled);
/* Whether a switched listener of the container is on the mapping's host port. */
bool publish_is_held(struct b4ns_container *container, const struct mapping *mapping);

/* The host address for a caller inside the container, by what it dialled. */
bool publish_redirect(struct b4ns_container *container, const struct address *dialled,
		      struct address *target);
/* Where in the container a connection from outside would have arrived. */
struct address publish_arrival(const struct b4ns_container *container, uint16_t container_port,
			       int family);
/* The container port behind a TCP address of the host, or 0. */
uint16_t publish_container_port(const struct b4ns_container *container, const struct address *host);
