#pragma once

#include "daemon.h"

/* Forks a keeper for the calling worker. Returns the link to it, or a negative errno. */
int keeper_start(const struct options *options);
/*
 * Becomes the worker of the listener's keeper, and receives what that holds. Returns the link;
 * -EBUSY if it has a worker; another negative errno if there is no keeper.
 */
int keeper_join(const struct options *options, GHashTable *store);
/* Has it let go of everything, and waits until it has. */
void keeper_dismiss(int link);
