#pragma once

#include "policy/address.h"
#include "sys/store.h"

/* Saves the connections that exist only in our descriptor table, if we are killed. */
struct rescue;

struct saved {
	uint64_t cookie;
	int fd; /* -1 once it has been taken */
};

struct rescue *rescue_new(struct store *store);
/* For an orderly exit: saves them now. */
void rescue_save(struct rescue *rescue);
void rescue_free(struct rescue *rescue);

/* Any thread may call these two. Sockets can be saved only if there is a store. */

/* As accept4(), for a connection that is to be saved. Returns it, or a negative errno. */
int rescue_accept(struct rescue *rescue, int listener, struct raw_address *peer, int flags);
/* Returns whether this stream socket will be saved. Setting FD_CLOEXEC on it undoes that. */
bool rescue_cover(struct rescue *rescue, int fd);

/*
 * A new array of the struct saved that the last process has left. They will be saved again if we
 * are killed. The array closes what is not taken.
 */
GArray *rescue_collect(struct rescue *rescue);
/* Takes one out of those, or returns -1. */
int rescue_take(GArray *saved, uint64_t cookie);
