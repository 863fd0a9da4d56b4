#pragma once

#include "sys/loop.h"

/* Tells when the last reference to a socket goes, without holding one. Any thread may use it. */
struct closes;
struct close_watch;

enum close_state {
	CLOSE_UNKNOWN, /* the socket is not watched, or events were lost */
	CLOSE_NOT_YET,
	CLOSE_DONE,
};

/* Only for the loop's own thread. Where the kernel refuses something, nothing can be watched. */
struct closes *closes_new(struct loop *loop);
void closes_free(struct closes *closes);
/* After this, the state of each watch is up to date. */
void closes_catch_up(struct closes *closes);

/* The eventfd is signalled when the state changes. Returns NULL if the socket cannot be watched. */
struct close_watch *close_watch_new(struct closes *closes, int socket, int eventfd);
/* Both of these take NULL. */
void close_watch_free(struct close_watch *watch);
enum close_state close_watch_get_state(const struct close_watch *watch);
