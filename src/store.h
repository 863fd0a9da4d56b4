#pragma once

#include <glib.h>
#include <stdbool.h>

struct store;

/* Fills fds with what systemd passed to this process. Without fds, systemd is left alone. */
struct store *store_new(GHashTable *fds);
void store_free(struct store *store);
/* Whether systemd keeps descriptors for this service. */
bool store_has_systemd(const struct store *store);
/* Notes descriptors that the last worker left, and that stay open until they are forgotten. */
void store_adopt(struct store *store, GHashTable *fds);
/* All that is stored, by name. The descriptors are borrowed. */
GHashTable *store_get_all(const struct store *store);

/* Passes each change to the descriptor holder. link and the pidfd stay the caller's. */
void store_set_holder(struct store *store, int link, int process);
/* Brings systemd's copies up to date, and from then on passes it each change. */
void store_sync_systemd(struct store *store);
/* Tells systemd, if it started us. */
void store_announce_ready(struct store *store);
/* From now on, what is stored stays as it is. A holder that has been stopped is woken. */
void store_finish(struct store *store);

/* A b4ns_store_fn, for any thread. fd must stay open until its name is forgotten, with -1. */
void store_put(const char *name, int fd, void *store);
void store_put_at(struct store *store, const char *prefix, const char *key, int fd);
/* Text is stored as the content of a memfd. */
void store_write_text(int fd, const char *text);
char *store_read_text(int fd);
