#pragma once

#include "ports/table.h"

/* Whether the container's uplink is gone or down. */
bool publish_is_cut_off(const struct b4ns_container *container);
/* The address that a server is to see for a client that has this one on the host. */
struct in6_addr publish_name_client(struct b4ns_container *container, const struct in6_addr *real);
/* Where in the container a connection from outside would have arrived. */
struct address publish_arrival(const struct b4ns_container *container, uint16_t container_port,
			       int family);
/* Whether that is an address of our choosing, since the container has none of the family. */
bool publish_is_made_up(const struct b4ns_container *container, const struct in6_addr *ip);
/* The container port behind a TCP address of the host, or 0. */
uint16_t publish_container_port(const struct b4ns_container *container, const struct address *host);

/*
 * Whether the firewalls let a new client in. flow has the names that the server is to see, and real
 * the addresses on the host. A refusal is counted and logged.
 */
bool publish_admits(struct b4ns_container *container, const struct tuple *flow,
		    const struct tuple *real);
/* Whether the container's network still lets through a TCP client that was admitted. */
bool publish_carries(struct b4ns_container *container, const struct address *caller,
		     const struct address *dialled);
