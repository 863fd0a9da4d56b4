#pragma once

#include "model/container.h"
#include "sys/store.h"

/* How this kernel lets us keep a host socket from a second connection. Any thread may use it. */
struct seal;

/* Returns NULL and sets errno on failure. */
struct seal *seal_new(struct store *store);
void seal_free(struct seal *seal);

/* The host port that sealed sockets depend on, or 0. */
uint16_t seal_get_port(const struct seal *seal);
/* Whether these can be sealed now. If not, the functions below succeed and do nothing. */
bool seal_covers_connections(struct seal *seal);
bool seal_covers_listeners(struct seal *seal);

/* For a socket that is about to connect. Returns 0, or a negative errno if it cannot be sealed. */
int seal_prepare_connection(struct seal *seal, int fd, int family, int protocol);
/* For a socket that has begun to connect. Returns 1 if it is sealed, 0, or a negative errno. */
int seal_connection(struct seal *seal, int fd, int protocol, const struct address *target);
/* The same for one that is bound to this port, and about to listen. */
int seal_listener(struct seal *seal, int fd, int protocol, uint16_t port);

bool seal_is_on(const struct seal *seal, int fd);
/* A seal that is a filter drops the answer to a SYN, but not data that Fast Open has put into it.
 */
bool seal_filters_connections(const struct seal *seal);
bool seal_filters_listeners(const struct seal *seal);
/* Whether setting this option on a host socket would weaken its seal, or change its route. */
bool seal_is_broken_by(const struct seal *seal, int level, int name);
