#pragma once

#include "etcd/answer.h"
#include "etcd/module.h"
#include "etcd/own.h"

struct mirror *mirror_new(const struct core *core, struct own *own);
/* Takes out of the directory all that it has put there. */
void mirror_free(struct mirror *mirror);

/* Forgets the peers, and expects all records again. Services stay until they are known to be gone.
 */
void mirror_reset(struct mirror *mirror);
/* Returns a new request for the next page. */
char *mirror_next_page(const struct mirror *mirror);
bool mirror_is_complete(const struct mirror *mirror);
/* Returns a new request to watch them all, which must be in force before the first page is read. */
char *mirror_watch(void);

/* These return NULL, or why the copy cannot be trusted. lease is this node's. */
const char *mirror_take_listed(struct mirror *mirror, const struct record *record, gint64 lease);
const char *mirror_end_page(struct mirror *mirror, bool more);
const char *mirror_take_change(struct mirror *mirror, const struct record *record, gint64 lease);
