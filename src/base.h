#pragma once

#include "daemon.h"

struct base;

/*
 * Reads the config file and checks it and the flags, reserving nothing. Exits on failure, unless
 * fds has the file as it last was. A fallback worker uses that in any case.
 */
struct base *base_new(struct daemon *daemon, GHashTable *fds, bool is_fallback);
/* Gives the daemon's context its config. Exits on failure, but in a fallback worker. */
void base_apply(struct base *base);
/* Returns whether there is a cluster. Not before the descriptor holder is forked. */
bool base_start_cluster(struct base *base);
/* Reads the file again. If it is bad, says so and changes nothing. */
void base_reload(struct base *base);
void base_free(struct base *base);
