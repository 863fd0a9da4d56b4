#pragma once

#include "policy/address.h"

/* The host sockets that we have connected to a switched listener. Any thread may use it. */
struct callers;

struct caller {
	uint64_t cookie;
	struct address name;	/* what the server is to see */
	struct address dialled; /* and where the caller has reached it */
};

struct callers *callers_new(void);
void callers_free(struct callers *callers);

/* port is the caller's own, on the host. */
void callers_add(struct callers *callers, uint16_t port, const struct caller *caller);
void callers_remove(struct callers *callers, uint16_t port, uint64_t cookie);

/* Who is at the other end of an accepted socket that has this peer, if it is one of them. */
bool callers_find(struct callers *callers, int fd, const struct address *peer,
		  struct caller *caller);
