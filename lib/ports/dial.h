#pragma once

#include "ports/table.h"

/* Whether a TCP server of the container gets a caller's address straight from the kernel. */
bool publish_lacks_accept_trap(const struct b4ns_container *container);
/* The address that a server is to see for a client that has this one on the host. */
struct in6_addr publish_name_client(struct b4ns_container *container, const struct in6_addr *real);
/* The host address at which a switched listener takes connections of this family, if any. */
bool publish_reach(const struct listener *listener, int family, struct address *target);
/* Gives a host socket that is to reach a switched listener a fitting source address. */
int publish_bind_source(struct b4ns_container *container, int fd, int family,
			const struct address *target, bool from_loopback);

/* These return a socket that has begun to connect, or a negative errno. */

/* From the host to a switched listener, for a caller that has these names in the container. */
int dial_on_host(const struct listener *listener, const struct address *dialled,
		 const struct address *caller);
/* To the container's own address, and so through its firewall. */
int dial_in_container(const struct listener *listener, int family);
