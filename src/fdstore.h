#pragma once

#include <glib.h>
#include <stdbool.h>

/* The daemon's own names in the store. All others are the library's. */
#define FDSTORE_LISTENER "listener"
#define FDSTORE_SYSTEMDS_LISTENER "activated"
#define FDSTORE_STOPPED "stopped" /* either of those again, once the daemon is stopped */
#define FDSTORE_CONNECTION "connection."
#define FDSTORE_CONNECTION_TEXT "connectiontext."
#define FDSTORE_CONNECTION_FILTER "connectionfilter."
#define FDSTORE_SETTINGS "settings"
#define FDSTORE_RECORD "claim."
#define FDSTORE_RECORD_FD "claimfd."
#define FDSTORE_RECORD_PROCESS "claimpid."

/* A table from names to descriptors, which closes what is removed from it. */
GHashTable *fdstore_new(void);
/* Removes a descriptor without closing it; -1 if there is none. */
int fdstore_take(GHashTable *fds, const char *name);
int fdstore_take_at(GHashTable *fds, const char *prefix, const char *key);
/* Copies of the names that begin with prefix. */
GPtrArray *fdstore_list(GHashTable *fds, const char *prefix);

/*
 * Tells whoever is at the other end of link to keep fd, or with -1 to forget the name. Returns
 * false if the link is broken, or is non-blocking and still full at the monotonic deadline.
 */
bool fdstore_send(int link, const char *name, int fd, gint64 deadline);
/* Whether the other end has acted, by the deadline, on all that was sent to it. */
bool fdstore_flush(int link, gint64 deadline);
/*
 * Receives one message. Applies it to the table if it is one of fdstore_send()'s; leaves its text
 * in any case. Returns its length, 0 at the end, or a negative errno.
 */
ssize_t fdstore_receive(int link, GHashTable *fds, char *text, size_t size);
