#pragma once

#include "policy/address.h"
#include "sys/store.h"

/* Saves the connections that we have accepted and not yet handed over, if we are killed. */
struct rescue;

struct rescue *rescue_new(struct store *store);
void rescue_free(struct rescue *rescue);

/*
 * Returns whether sockets can be saved, which needs a store. If so, each TCP socket that lacks
 * FD_CLOEXEC will be. Any thread may call this.
 */
bool rescue_prepare(struct rescue *rescue);

/* A new array of the descriptors that were saved from the last process. It closes what is left. */
GArray *rescue_collect(struct store *store);
/* Takes the one with this peer out of those, or returns -1. */
int rescue_take(GArray *saved, const struct address *peer);
