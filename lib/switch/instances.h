#pragma once

#include "notify/call.h"

/* Notes that the caller is about to make an epoll instance. */
void instances_expect_new(struct call *call);
/*
 * These set a bit for each of the caller's instances below FIRST_TRAPPED_INSTANCE that may have an
 * entry for its socket: under any number, counting the entries that were read; or under its own.
 */
int instances_with_inode(struct call *call, uint64_t inode, uint32_t *found, guint *entries);
int instances_with_number(struct call *call, uint32_t *found);
