#pragma once

#include "datagrams/batch.h"
#include "model/container.h"

struct relays {
	GHashTable *all;     /* a set, of TCP's */
	int pipe[2];	     /* which they share */
	struct store *store; /* which has that pipe */
	struct clients *clients;
	struct datagrams datagrams;
};

struct relays *relays_new(void);
void relays_free(struct relays *relays);
unsigned int relays_count(const struct relays *relays);
bool relays_are_full(const struct relays *relays);

/* Takes both sockets. The server's may still be connecting. */
void relay_start(struct b4ns_container *container, int *client, int *server);
/* The same for a server socket in the container, where the client is to appear by this name. */
void relay_start_named(struct b4ns_container *container, int *client, int *server,
		       const struct address *name);

/* Resets the relays whose client came by a port of the host. */
void relays_end_from_host(struct b4ns_container *container);
void relays_resume(struct b4ns_container *container);
