#pragma once

#include <glib.h>
#include <stdint.h>

#include "sys/store.h"

/* The set that is stored as NAME.KEY, or a new one; or a negative errno. */
int alive_open(struct store *store, const char *name, const char *key);
int alive_add(int set, int fd, uint64_t cookie);
/* The cookies of the sockets that still exist, sorted; NULL if we cannot tell. */
GArray *alive_list(int set);
/* Of those, the ones that are neither connected nor listening. */
GArray *alive_list_closed(int set, size_t most);
bool cookies_contain(GArray *cookies, uint64_t cookie);
