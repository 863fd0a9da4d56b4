#pragma once

#include "sockets/inspect.h"

/* These return false where the kernel's own answer is the right one. sock->local must be fresh. */
bool names_local(struct b4ns_container *container, const struct sock *sock, struct address *name,
		 enum b4ns_socket_kind *kind);
bool names_peer(struct b4ns_container *container, const struct sock *sock, struct address *name);

/*
 * Turns the real peer of an accepted socket into the one that the server is to see. Returns true
 * for a caller that we have connected, and then sets local to what that one dialled.
 */
bool names_of_accepted(struct b4ns_container *container, int fd, struct address *peer,
		       struct address *local);
/* Keeps those names, which could not be found again once the caller has gone. */
void names_remember(struct b4ns_container *container, int fd, const struct address *peer,
		    const struct address *local);
/* For one that a listener in the container has accepted. Returns true if a relay is its peer. */
bool names_of_relayed(struct b4ns_container *container, int fd, struct address *peer);
