#pragma once

#include "model/container.h"

/* This layer's part of a container. */
struct switching {
	int survivors;	 /* an epoll set that tells whether a socket outlives our reference */
	pid_t accepting; /* the thread whose accept we have left to the kernel, until it traps again
			  */
	bool accepts_overlap;
	bool was_out_of_fds; /* the last program that we accepted for */

	unsigned int epoll_credit, untrapped_credit; /* see registration.c */
	bool epoll_distrusted, traps_mod;
	uint64_t unchanged[128]; /* by descriptor: the socket whose ADD no MOD has followed */
	gint64 instances_settle; /* see instances.c */
	pid_t instances_maker;
};

/* Returns NULL and sets errno on failure. */
struct switching *switching_new(void);
void switching_free(struct switching *switching);

static inline uint64_t *switching_unchanged(struct switching *switching, int fd)
{
	return &switching->unchanged[(unsigned int)fd % G_N_ELEMENTS(switching->unchanged)];
}
