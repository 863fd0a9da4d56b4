#pragma once

#include "datagrams/batch.h"
#include "model/container.h"

struct relays {
	GHashTable *all; /* a set, of TCP's */
	struct datagrams datagrams;
};

struct relays *relays_new(void);
void relays_free(struct relays *relays);
unsigned int relays_count(const struct relays *relays);

/* Takes both sockets. The server's may still be connecting. */
void relay_start(struct b4ns_container *container, int *client, int *server);

void relays_resume(struct b4ns_container *container);
