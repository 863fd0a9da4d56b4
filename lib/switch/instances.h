#pragma once

#include "calls/call.h"

/* Notes that a thread is about to make an epoll instance. */
void instances_expect_new(struct b4ns_container *container);
/*
 * Sets a bit in *all for each of the caller's descriptors below FIRST_TRAPPED_INSTANCE that is an
 * epoll instance, and in *likely if that has an entry under the number of the call's socket.
 */
int instances_find(struct call *call, uint32_t *all, uint32_t *likely);
