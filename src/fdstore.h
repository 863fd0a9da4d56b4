#pragma once

#include <glib.h>
#include <stdbool.h>

/* The daemon's own names, beside the library's. */
#define FDSTORE_LISTENER "listener"
#define FDSTORE_SETTINGS "settings"
#define FDSTORE_CLAIM "claim."
#define FDSTORE_CLAIM_FD "claimfd."
#define FDSTORE_CLAIM_HOLDER "claimpid."

/* A table from names to descriptors, which closes what is removed from it. */
GHashTable *fdstore_new(void);
/* Removes a descriptor without closing it; -1 if there is none. */
int fdstore_take(GHashTable *store, const char *name);
GPtrArray *fdstore_list(GHashTable *store, const char *prefix);
/* Whether a worker has anything to do with it. */
bool fdstore_is_needed(GHashTable *store);

/* Text to store. Makes *fd if it is -1, and then has link's holder keep it. */
void fdstore_write_text(int link, const char *name, int *fd, const char *text);
char *fdstore_read_text(int fd);

/* Tells the holder at the other end of link to keep fd, or with -1 to forget the name. */
int fdstore_send(int link, const char *name, int fd);
/*
 * Receives one message. Applies it to the store if it is one of fdstore_send()'s; leaves its text
 * in any case. Returns its length, 0 at the end, or a negative errno.
 */
ssize_t fdstore_receive(int link, GHashTable *store, char *text, size_t size);

/* Adds what systemd passed to the store. Returns a link to systemd, or -1. */
int fdstore_from_systemd(GHashTable *store, bool *can_store);
