#pragma once

#include "model/verdict.h"

/* Brings the directory up to date with the container's listeners on a port. */
void peer_advertise(struct b4ns_container *container, uint16_t port);
/* Aims the verdict at the host's side of another container's port, if its target is one. */
bool peer_redirect(struct b4ns_verdict *verdict);
