#pragma once

#include "model/container.h"

/* Keeps a container's connected UDP sockets on the host from sending to the host's loopback. */
struct guards;

struct guards *guards_new(struct b4ns_container *container);
void guards_free(struct guards *guards);

/* For a socket with a record and a source address. Returns false if it cannot be guarded. */
bool guard_set(struct guards *guards, int fd, uint64_t cookie, const struct address *peer);
/* For one whose sends have turned out to be trapped. */
void guard_remove(struct record *record, int fd);
