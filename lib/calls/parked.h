#pragma once

#include "calls/call.h"
#include "notify/helper.h"

/* Carries a parked call on. result is the deputy's; or 0 if the socket is ready, else -ETIME. */
typedef struct reply (*resume_fn)(struct call *call, int result);

/* These take the call over, and return the reply for its handler to return. */
struct reply park_until_writable(struct call *call, resume_fn resume);
/* The same for another socket, which it takes; that may be a negative errno. */
struct reply park_until_ready(struct call *call, int other, resume_fn resume);
/*
 * Has a deputy do work(data), with the call's socket and the descriptors in also (may be NULL).
 * Without resume, its result is the answer.
 */
struct reply park_for_deputy(struct call *call, const GArray *also, helper_fn work, void *data,
			     resume_fn resume);

/* A thread with a new call has left its parked one. Returns true if this one takes its place. */
bool parked_meet(struct channel *channel, struct slot *slot);
/* Those of one channel, or with NULL all. */
void parked_cancel_all(struct b4ns_container *container, const struct channel *channel);
