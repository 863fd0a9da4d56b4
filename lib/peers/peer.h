#pragma once

#include "verdict.h"

/* Brings the directory up to date with the container's listeners on a port. */
void peer_advertise(struct b4ns_container *container, uint16_t port);
/* Aims the verdict at the host's side of another container's port, if its target is one. */
bool peer_redirect(struct b4ns_verdict *verdict);
/* For an accepted socket: the address that its caller has in a container of ours, if any. */
bool peer_name_caller(const struct b4ns_container *container, int fd, struct address *name);
