#pragma once

#include <glib.h>
#include <stdbool.h>

enum { LEGACY_FAMILIES = 2 };

/* The means to look at a namespace's legacy iptables. Each is a negative errno if there is none. */
struct legacy {
	int lists[LEGACY_FAMILIES];
	int sockets[LEGACY_FAMILIES]; /* only if a list is closed to us, or names a table */
};

/* When some namespaces were last found not to use them. Any thread may use this. */
struct legacy_looks;

struct legacy_looks *legacy_looks_new(void);
void legacy_looks_free(struct legacy_looks *looks);

/* Runs in a helper in the namespace. */
void legacy_open(struct legacy *legacy);
void legacy_close(struct legacy *legacy);
/* False if we were short of descriptors, or if a module or the first table has come since. */
bool legacy_is_complete(const struct legacy *legacy);
/* Anybody's look after *when will do, and *when becomes the time of the look that was taken. */
bool legacy_is_used(const struct legacy *legacy, struct legacy_looks *looks, gint64 *when);
/* The struct base_chain of the tables that have rules, or NULL. Their entries are added to memory.
 */
GArray *legacy_read_chains(const struct legacy *legacy, GPtrArray *memory);
