#pragma once

#include <signal.h>

#include "daemon.h"

/* Asks a fallback worker to exit between two calls, and leave everything to a new daemon. */
#define HOLDER_STEP_ASIDE SIGUSR1

/* A worker's end of its descriptor holder. Both are -1 if it has none. */
struct holder {
	int link;
	int process; /* a pidfd */
};

/* Runs a fallback worker, in a fork of the holder. It is given all that was held. */
typedef void (*holder_worker_fn)(const struct options *options, GHashTable *fds,
				 struct holder holder);

/*
 * Forks a holder of these descriptors for the calling worker, which must have one thread. Fails
 * with errno set.
 */
bool holder_start(struct holder *holder, const struct options *options, GHashTable *fds,
		  bool is_fallback, holder_worker_fn run_fallback);
/*
 * Becomes the worker of the listener's holder, and adds what that holds to fds. Returns 0, -EBUSY
 * if another daemon is its worker, or another negative errno if there is no holder.
 */
int holder_join(struct holder *holder, const struct options *options, GHashTable *fds);
/* Has it let go of everything, if it is still there, and waits until it has ended. */
void holder_dismiss(struct holder *holder);
