#pragma once

#include <glib.h>

#include "bypass4netns.h"

/* Any thread may use it. */
struct store;

struct store *store_new(void);
void store_free(struct store *store);
/* Tells holder of all that is stored now, and from then on of each change. It may be NULL. */
void store_connect(struct store *store, b4ns_store_fn holder, void *data);
bool store_is_connected(struct store *store);
/* Takes a descriptor that an earlier process had stored. */
void store_restore(struct store *store, const char *name, int fd);

/* Names are printable and have no colon, as systemd demands. The caller goes on owning fd. */
void store_put(struct store *store, int fd, const char *format, ...) G_GNUC_PRINTF(3, 4);
/* Call this before closing a descriptor; it does nothing for one that is not stored. */
void store_drop(struct store *store, int fd);
/* store_drop(), then close. */
void store_close(struct store *store, int *fd);

/* Takes over a restored descriptor, which stays stored. Returns -1 if there is none. */
int store_take(struct store *store, const char *format, ...) G_GNUC_PRINTF(2, 3);
/* What follows the prefix in the names of the restored descriptors that are not yet taken. */
GPtrArray *store_list(struct store *store, const char *format, ...) G_GNUC_PRINTF(2, 3);
void store_drop_untaken(struct store *store);
