#pragma once

#include "etcd/answer.h"
#include "etcd/module.h"

/* Calls changed whenever there comes to be something to write. */
struct own *own_new(const struct core *core, const struct in6_addr *host, timer_fn changed,
		    void *data);
void own_free(struct own *own);

bool own_has_changes(const struct own *own);
/* Returns a new transaction with some of the changes. Follow it with own_end_write(). */
char *own_begin_write(struct own *own, gint64 lease);
void own_end_write(struct own *own, bool written);
void own_write_all_again(struct own *own);

/* Sees what etcd has, and plans to mend it. Returns whether the record is this node's. */
bool own_notice(struct own *own, const struct record *record, gint64 lease);
