#pragma once

#include <glib.h>

#include "bypass4netns.h"
#include "model/context.h"
#include "model/state.h"
#include "policy/address.h"

enum {
	COUNTER_COUNT = B4NS_COUNTER_LINK_RECEIVED + 1,
	REASON_COUNT = B4NS_REASON_COSTLY + 1,
	CONTAINER_KEY_SIZE = 17,
	KEPT_ADDRESSES = 4,
};

/*
 * Whoever works on a container holds its lock, but for the atomic fields. Each layer has its own
 * part, whose type the layers below do not know. api/container.c makes and frees them.
 */
struct b4ns_container {
	struct b4ns_context *context;
	struct b4ns_config *config;
	char key[CONTAINER_KEY_SIZE]; /* its part of the names in the store */
	pthread_mutex_t lock;
	struct loop *loop; /* for all its descriptors and timers */
	int state_fd;
	struct state *state;
	_Atomic bool has_ended;	    /* so it is served no more, and will be detached */
	_Atomic bool lacks_rules;   /* it was resumed without some that it had */
	_Atomic uint64_t *counters; /* those in its state */
	GQueue refusals;	    /* the latest struct b4ns_connection, one for each peer */
	struct address kept_for[REASON_COUNT]
			       [KEPT_ADDRESSES]; /* latest first; unused have port 0 */

	struct network *network;	 /* network/ */
	struct enforcement *enforcement; /* enforce/ */
	struct records *records;	 /* sockets/ */
	struct replays *replays;
	struct channels *channels; /* notify/ */
	struct held_calls *held;
	struct landlock *landlock;
	struct listeners *listeners; /* ports/ */
	struct relays *relays;
	struct queue *queue;
	struct switching *switching;   /* switch/ */
	struct probes *probes;	       /* peers/ */
	struct standalone *standalone; /* standalone/ */
	struct pairings *pairings;     /* services/ */
	struct dials *dials;	       /* overlay/ */
	struct proxies *proxies;       /* udp/ */
	struct life *life;	       /* api/ */
};

/* How a layer tells a higher one of a change. */
typedef void (*container_fn)(struct b4ns_container *container);

/* Has the container detached by the context's next dispatch. Any thread may call this. */
void container_end(struct b4ns_container *container);

void container_log(const struct b4ns_container *container, enum b4ns_log_level level,
		   const char *format, ...) G_GNUC_PRINTF(3, 4);

/* Unlike g_clear_pointer(), this lets a part be found through the container while it is freed. */
#define FREE_PART(part, destroy)       \
	do {                           \
		if (part)              \
			destroy(part); \
		(part) = NULL;         \
	} while (0)
