#pragma once

#include "ports/listener.h"

bool publish_covers(const struct b4ns_container *container, uint16_t container_port, bool udp);
/* Whether traffic from outside would reach a listener on this address. */
bool publish_faces_outside(struct b4ns_container *container, const struct in6_addr *ip);
/* Whether callers on the host reach the listener with no gate in between. */
bool publish_is_direct(const struct listener *listener);
/* One of the group that takes this TCP address, if all that do are direct. */
const struct listener *publish_find_direct(const GPtrArray *group, const struct address *dialled);
/* Where on the host a new listener belongs. Returns 0, or the reason why it has no such place. */
enum b4ns_reason publish_place(struct b4ns_container *container, const struct binding *inside,
			       struct binding *host);
/* Claims the host ports for the listeners on a container port, and gives them their host_listeners.
 */
void publish_reconcile(struct b4ns_container *container, uint16_t container_port);
/* Whether a switched listener of the container is on the mapping's host port. */
bool publish_is_held(struct b4ns_container *container, const struct mapping *mapping);

/* The host address at which a switched listener takes connections of this family, if any. */
bool publish_reach(const struct listener *listener, int family, struct address *target);
/* The same for a caller inside the container, by what it dialled. */
bool publish_redirect(struct b4ns_container *container, const struct address *dialled,
		      struct address *target);
/* Where in the container a connection from outside would have arrived. */
struct address publish_arrival(const struct b4ns_container *container, uint16_t container_port,
			       int family);
/* The container port behind a TCP address of the host, or 0. */
uint16_t publish_container_port(const struct b4ns_container *container, const struct address *host);

/* Gives a host socket that is to reach a switched listener a fitting source address. */
int publish_bind_source(struct b4ns_context *context, int fd, int family,
			const struct address *target, bool from_loopback);
