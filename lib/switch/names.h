#pragma once

#include "sockets/inspect.h"

/* These return false where the kernel's own answer is the right one. sock->local must be fresh. */
bool names_local(struct b4ns_container *container, const struct sock *sock, struct address *name,
		 enum b4ns_socket_kind *kind);
bool names_peer(struct b4ns_container *container, const struct sock *sock, struct address *name);

/* For a container with names_callers: turns a client's names into those that the server is to see.
 */
void names_of_accepted(struct b4ns_container *container, int fd, struct address *peer,
		       struct address *local);
/* For one that a listener in the container has accepted. Returns true if a relay is its peer. */
bool names_of_relayed(struct b4ns_container *container, int fd, struct address *peer);
