#pragma once

#include "etcd/own.h"

/* From "bypass4netns/" up to "bypass4netns0", which is all of our keys, as a request names them. */
#define FIRST_KEY "\"key\":\"YnlwYXNzNG5ldG5zLw==\""
#define ALL_KEYS FIRST_KEY ",\"range_end\":\"YnlwYXNzNG5ldG5zMA==\""

struct mirror {
	struct own *own;
	GHashTable *watched; /* keys; NULL once the copy is complete */
	unsigned int warnings;
};

/* Forgets the peers, and expects all records again. Services stay until the copy is complete. */
void mirror_reset(struct mirror *mirror);
void mirror_complete(struct mirror *mirror);

/* Each is a record_fn. The watch must be in force before the records are listed. */
const char *mirror_take_listed(const struct etcd_record *record, void *mirror);
const char *mirror_take_change(const struct etcd_record *record, void *mirror);
