#pragma once

#include "datagrams/batch.h"
#include "model/container.h"

struct relays {
	struct b4ns_container *container;
	GHashTable *all; /* a set, of TCP's, by the cookie of the client's socket */
	char *buffer;	 /* which they share */
	int fds;	 /* that they and the waiting clients have */
	struct clients *clients;
	struct datagrams datagrams;
};

struct relays *relays_new(struct b4ns_container *container);
void relays_free(struct relays *relays);
unsigned int relays_count(const struct relays *relays);
/* Adds to the number of descriptors that the container's clients take. */
void relays_count_fds(struct relays *relays, int change);
bool relays_are_full(const struct relays *relays);

/* Takes both sockets. The server's may still be connecting. */
void relay_start(struct b4ns_container *container, int *client, int *server);
/* The same for a server socket in the container, where the client is to appear by this name. */
void relay_start_named(struct b4ns_container *container, int *client, int *server,
		       const struct address *name);

/* Resets the relays from a port of the host that the container's network no longer lets through. */
void relays_end_cut_off(struct b4ns_container *container);
/* Takes the relays out of the store, and out of what rescue_collect() has given. */
void relays_resume(struct b4ns_container *container, GArray *saved);
