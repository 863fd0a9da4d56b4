#pragma once

#include "etcd/answer.h"
#include "model/context.h"
#include "policy/address.h"

/* CONTAINER_IP:PORT -> HOST_IP:PORT, as the Go implementation has them. */
#define KEYS_PEERS "bypass4netns/multinode/"

enum { MAX_NOTED = 131072 }; /* keys that etcd can make us put in one set */

struct own {
	struct b4ns_context *context;
	struct in6_addr host;
	gint64 lease;	     /* 0 if there is none */
	GHashTable *wanted;  /* key -> value */
	GHashTable *changed; /* key -> the number of the write that has it, or 0 */
	guint writes;
	bool warned;
};

void own_init(struct own *own, struct b4ns_context *context, const struct in6_addr *host);
void own_clear(struct own *own);

/* Catches up with the directory, and returns whether there is something to write. */
bool own_has_changes(struct own *own);
/* Returns a new transaction with some of the changes. If it succeeds, call own_end_write(). */
char *own_begin_write(struct own *own);
void own_end_write(struct own *own);
void own_write_all_again(struct own *own);

/* Sees what etcd has, and plans to mend it. Returns whether the record is this node's. */
bool own_notice(struct own *own, const struct etcd_record *record);
