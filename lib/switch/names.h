#pragma once

#include "switch/sock.h"

/* These return false where the kernel's own answer is the right one. sock->local must be fresh. */
bool names_local(struct b4ns_container *container, const struct sock *sock, struct address *name,
		 enum b4ns_socket_kind *kind);
bool names_peer(const struct b4ns_container *container, const struct sock *sock,
		struct address *name);
