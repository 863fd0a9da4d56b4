#pragma once

#include "ports/table.h"

/* Whether the container's filter lets a TCP server accept without us. */
bool publish_lacks_accept_trap(const struct b4ns_container *container);
/* The host address at which a switched listener takes connections of this family, if any. */
bool publish_reach(const struct listener *listener, int family, struct address *target);
/* Gives a host socket that is to reach a switched listener a fitting source address. */
int publish_bind_source(struct b4ns_container *container, int fd, int family,
			const struct address *target, bool from_loopback);

/* These two return a socket that has begun to connect, or a negative errno. */

/* From the host to a switched listener, for a caller that has these names in the container. */
int dial_on_host(const struct listener *listener, const struct address *dialled,
		 const struct address *caller);
/* To a listener in the container. It does the steps below. */
int dial_in_container(struct b4ns_container *container, const struct address *dialled,
		      const struct address *caller, bool udp);

/* What to dial, to reach the listener that would take a client of this address. */
bool dial_find_target(struct b4ns_container *container, const struct address *dialled, bool udp,
		      struct address *target);
/* A socket with the caller's address, if the container's rules call for one and it can be had. */
int dial_open_as_client(struct b4ns_container *container, const struct address *target,
			const struct address *caller, bool udp);
/* A socket with the dummy address. It can be connected again after dial_prepare_dummy(). */
int dial_open(struct b4ns_container *container, const struct address *target, bool udp);
bool dial_prepare_dummy(struct b4ns_container *container, int family);
/* Whether a socket of the container's with this address is one of those. */
bool dial_is_ours(struct b4ns_container *container, const struct address *source);
