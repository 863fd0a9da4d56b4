#pragma once

#include "policy/address.h"

/* Who is behind each connection that a container's relays make to a listener inside it. */
struct clients;
struct client;

struct clients *clients_new(void);
void clients_free(struct clients *clients);

/* fd is our socket, which is connecting. Returns NULL if it is not. */
struct client *clients_add(struct clients *clients, int fd, const struct address *name);
/* A connection that was reset can still be accepted and read, so its client is kept a while. */
void clients_remove(struct clients *clients, struct client *client, bool was_reset);
/* If the peer of this accepted socket is a relay, replaces it with the client's name. */
bool clients_find(const struct clients *clients, int fd, struct address *peer);
bool clients_are_empty(const struct clients *clients);
