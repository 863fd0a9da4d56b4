#pragma once

#include <glib.h>

#include "bypass4netns.h"
#include "store/state.h"

enum {
	COUNTER_COUNT = B4NS_COUNTER_REFUSED + 1,
	REASON_COUNT = B4NS_REASON_UNPROVEN + 1,
	CONTAINER_KEY_SIZE = 17,
};

struct b4ns_container {
	grefcount references;
	struct b4ns_context *context;
	struct b4ns_config *config;   /* NULL once detached */
	char key[CONTAINER_KEY_SIZE]; /* its part of the names in the store */
	int state_fd;
	struct state *state;

	struct network *network;
	struct tasks *tasks;
	struct records *records;
	struct listeners *listeners;
	struct probes *probes;
	struct twins *twins;
	unsigned int flows;
	GPtrArray *channels;
	GArray *free_slots;
	GHashTable *parked; /* thread id -> struct parked */
	unsigned int deputies;
	GHashTable *relays;   /* a set */
	GHashTable *pairings; /* another: see peers/redirect.c */

	bool has_withdrawn;	   /* a switched listener has lost its port */
	gint64 last_interrupted;   /* when a signal last cancelled a connect */
	unsigned int epoll_credit; /* see switch/registration.c */
	unsigned int untrapped_credit;
	bool epoll_distrusted;
	gint64 instances_settle; /* see switch/instances.c */
	pid_t instances_maker;
	gint64 last_full_replay; /* see switch/options.c */
	unsigned int replays;	 /* since then */
	uint64_t counters[COUNTER_COUNT];
	uint64_t kept[REASON_COUNT];
};

/* With a key, from the store. Returns NULL and sets errno on failure. */
struct b4ns_container *container_new(struct b4ns_context *context, struct b4ns_config *config,
				     const char *key);
void container_config_changed(struct b4ns_container *container);
bool container_is_strict(const struct b4ns_container *container);
void container_log(const struct b4ns_container *container, enum b4ns_log_level level,
		   const char *format, ...) G_GNUC_PRINTF(3, 4);
