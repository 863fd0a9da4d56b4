#pragma once

#include "model/container.h"
#include "sys/loop.h"

/* A UDP socket of ours that works for one client of a port, or for one socket of the program's. */
struct flow {
	/* The key. What does not apply is 0. */
	struct address client;
	struct in6_addr dialled;
	uint64_t cookie;

	struct address inside; /* the address of the socket with that cookie */
	int fd;

	/* The rest is for table.c. */
	struct flow_table *table;
	struct watch *watch;
	gint64 used;
	GList link;
};

struct flow_table {
	struct b4ns_container *container;
	unsigned int *count; /* of the flows in all tables that share one limit */
	GHashTable *set;
	GQueue recent;
	struct timer *timer;
};

struct flow_table flow_table_make(struct b4ns_container *container, unsigned int *count);
void flow_table_clear(struct flow_table *table);
/* Adds a copy, and takes its socket. ready is called with the copy. Returns NULL on failure. */
struct flow *flow_table_add(struct flow_table *table, const struct flow *model, watch_fn ready);
/* Notes that it is not idle. */
void flow_touch(struct flow *flow);
