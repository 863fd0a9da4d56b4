#pragma once

#include "ports/table.h"

bool publish_covers(const struct b4ns_container *container, uint16_t container_port, bool udp);
/* Whether traffic from outside would reach a listener on this address. */
bool publish_faces_outside(struct b4ns_container *container, const struct in6_addr *ip);
/* Whether callers from outside reach the listener with no relay in between. */
bool publish_is_direct(const struct listener *listener);
/* Where on the host a new listener belongs. Returns 0, or the reason why it has no such place. */
enum b4ns_reason publish_place(struct b4ns_container *container, const struct binding *inside,
			       struct binding *host);
/* Takes the host ports for the listeners on a container port, and opens their forwarders. */
void publish_reconcile(struct b4ns_container *container, uint16_t container_port);
void publish_reconcile_all(struct b4ns_container *container);
