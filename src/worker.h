#pragma once

#include "daemon.h"

/* Serves until it is told to stop. A keeper's stand-in is given its store and its link. */
void worker_run(const struct options *options, GHashTable *store, int keeper);
