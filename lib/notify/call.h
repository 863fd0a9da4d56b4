#pragma once

#include <errno.h>

#include "notify/channel.h"
#include "policy/traps.h"
#include "sockets/inspect.h"
#include "sys/task.h"

/* How far the search for a service's back end has come. */
struct choice_of_backend {
	gint64 began;
	unsigned int first, tried;
};

/* One trapped call, from its arrival to its answer. */
struct call {
	struct b4ns_container *container;
	struct channel *channel;
	struct slot *slot;
	struct task *task;
	enum call_kind kind;
	uint64_t args[6];
	bool narrow;   /* the caller's pointers have 32 bits */
	bool indirect; /* by socketcall: the arguments are in memory, which others may change */
	bool resumed;  /* an earlier supervisor may have got part of the way */
	bool must_act; /* a race could misuse CONTINUE: see call_can_be_raced() */

	bool duplicates_unseen; /* their registrations have not been looked for */
	bool may_stay;		/* the socket would work in the container too */

	struct sock sock;
	int flags;		    /* of the socket's file; negative until they are read */
	struct raw_address address; /* our copy; the program's is never looked at again */
	bool acted;		    /* doing the call again would not give the same result */
	bool recalled;		    /* the result is that of an earlier try */
	bool installed;		    /* we have put a descriptor into the caller's table */
	bool landlock_agrees;	    /* a helper has asked the kernel */
	bool untimed;		    /* the socket is known to have no SO_SNDTIMEO */
	gint64 deadline;
	int64_t pending; /* the result if the deadline passes */
	struct choice_of_backend choice;
};

struct reply {
	enum { REPLY_CONTINUE, REPLY_RESULT, REPLY_LATER, REPLY_SENT } kind;
	int64_t result; /* a value, or a negative errno */
};

static inline struct reply reply_continue(void)
{
	return (struct reply){ REPLY_CONTINUE, 0 };
}

static inline struct reply reply_result(int64_t result)
{
	return (struct reply){ REPLY_RESULT, result };
}

/* For a call that has been cancelled. Nobody receives this. */
static inline struct reply reply_cancelled(void)
{
	return reply_result(-EINTR);
}

static inline int call_fd(const struct call *call)
{
	return (int)call->args[0];
}

/* Gives the reply, unless the call is held. */
void call_finish(struct call *call, struct reply reply);

/* Takes the socket of the first argument. */
int call_take_socket(struct call *call);
/* Whether another task could change what the call means before the kernel goes on with it. */
bool call_can_be_raced(struct call *call);
/* As call_take_socket(), for a call that could open a way to the host; decides must_act. */
int call_open(struct call *call);
int call_read_address(struct call *call, uint64_t pointer, int length);
/* For bind and connect: no race can make an internet address of so few bytes. */
bool call_has_short_address(const struct call *call);
struct raw_address call_address_for_helper(const struct call *call);
/* The reply when one of the above has failed. */
struct reply call_fail(struct call *call, int error);
/* Check this after reading and before acting: the thread id may have passed to someone else. */
bool call_is_waiting(const struct call *call);

/* These two count and report the call's connection. peer may be NULL. */
void call_report_kept(const struct call *call, enum b4ns_reason reason, const struct address *peer);
void call_report_refused(const struct call *call, const char *cause, const struct address *peer);

/* Whether this repeats a call that we made and whose answer a signal has swallowed. */
bool call_recall(struct call *call, struct reply *reply);
/* Adds flags to the record of the call's socket. Returns NULL at the limit. */
struct record *call_note(struct call *call, uint32_t flags);
/* Takes flags off that record, if there is one. */
void call_unnote(const struct call *call, uint32_t flags);
bool call_is_noted(const struct call *call, uint32_t flags);

bool call_is_blocking(struct call *call);
/* Makes the socket non-blocking until the call is answered or held. */
void call_unblock(struct call *call);
void call_reblock(struct call *call);
