#pragma once

#include "notify/call.h"

/* Notes that the caller is about to make an epoll instance. */
void instances_expect_new(struct call *call);

/* A look at the caller's instances below FIRST_TRAPPED_INSTANCE. */
struct glance {
	uint64_t inode;
	/* Is given at least the entries with that inode, and may be given one twice. */
	void (*visit)(int instance, const struct epoll_entry *entry, void *data);
	void *data;
	guint entries;	 /* about how many were read */
	uint32_t unread; /* a bit for each instance that is too large for this */
};

int instances_glance(struct call *call, struct glance *glance);
/* Sets a bit for each of them that has an entry under the number of the call's socket. */
int instances_with_number(struct call *call, uint32_t *found);
