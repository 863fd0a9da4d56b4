#pragma once

#include "daemon.h"

struct base;

/*
 * Reads the config file and checks it and the flags, reserving nothing. Exits on failure, unless
 * the store has the file as it last was. A stand-in uses that in any case.
 */
struct base *base_new(struct daemon *daemon, GHashTable *store, bool stand_in);
/* Gives the daemon's context its config. Exits on failure, but for a stand-in. */
void base_apply(struct base *base);
/* Returns whether there is a cluster. Not before the keeper is forked. */
bool base_start_cluster(struct base *base);
/* Passes what is to outlive us to the daemon's store. */
void base_store(struct base *base);
/* Reads the file again. If it is bad, says so and changes nothing. */
void base_reload(struct base *base);
void base_free(struct base *base);
