#pragma once

#include "notify/call.h"
#include "sys/helper.h"

/*
 * Carries a held call on. result is the helper's; or 0 if the descriptor is ready, else -ETIME.
 * It is not called for a call that has been cancelled, or that a signal interrupts.
 */
typedef struct reply (*resume_fn)(struct call *call, int result);

struct held_calls *held_new(void);
/* The slots are left as they are, for whoever resumes the container. */
void held_free(struct held_calls *calls);

/* These take the call over, and return the reply for its handler to return. */
/* Waits behind the other accepts on its listener; or in the kernel, if there are too many. */
struct reply hold_for_client(struct call *call, resume_fn resume);
struct reply hold_for_handshake(struct call *call, resume_fn resume);
/* Until another socket is ready. Takes that one, which may be a negative errno. */
struct reply hold_until_ready(struct call *call, int other, uint32_t events, resume_fn resume);
/*
 * Has a credential helper do work(data), with the call's socket and the descriptors in also (may
 * be NULL). Without resume, its result is the answer.
 */
struct reply hold_for_helper(struct call *call, const GArray *also, helper_fn work, void *data,
			     resume_fn resume);

bool held_has_acceptor(const struct b4ns_container *container, uint64_t listener);
/* Carries on the oldest accept on the listener that no signal has ended. False if there is none. */
bool held_wake_acceptor(struct b4ns_container *container, uint64_t listener);

/* A thread with a new call has left its held one. Returns true if this one takes its place. */
bool held_meet(struct channel *channel, struct slot *slot);
/* Lets go of the listeners that we hold for accepts whose callers have gone. */
void held_drop_cancelled(struct b4ns_container *container);
/* For a channel that has no users left. */
void held_drop_channel(const struct channel *channel);
