#pragma once

#include "model/container.h"
#include "sys/loop.h"
#include "sys/task.h"

/* One seccomp notify descriptor. */
struct channel {
	struct b4ns_container *container;
	uint32_t number; /* never 0 */
	int fd;
	int embedders_fd; /* how b4ns_container_handle_request() names it */
	struct watch *watch;
	pid_t last_caller;
	uint64_t last_id; /* of the last call received, or 0 */
};

/* A container's channels, and what we know of those who call through them. */
struct channels {
	GPtrArray *all;
	struct loop *loop; /* the context's, or the container's if that has a thread of its own */
	watch_fn serve;	   /* its data is the channel */
	GPtrArray *free_slots;
	struct tasks *tasks;
	GHashTable *kinds; /* ABI and number -> enum call_kind */
	bool must_resume;  /* the slots may have calls that an earlier supervisor had received */
	gint64 last_interrupted; /* when a signal last cancelled a connect */
};

struct channels *channels_new(struct b4ns_container *container, watch_fn serve);
void channels_free(struct channels *channels);
/* Duplicates the descriptor. */
int channels_add(struct b4ns_container *container, int notify_fd);
/* Has them watched in another loop: all, or on failure none. */
int channels_move(struct channels *channels, struct loop *loop);
/* Takes the container's channels from the store; returns whether there were any. */
bool channels_resume(struct b4ns_container *container);

/* Whether a call waits, and there is a slot for it. */
bool channel_has_call(const struct channel *channel);
/* Blocks unless a call waits. Returns NULL if that one has been cancelled. */
struct slot *channel_receive(struct channel *channel);
/* The channel on which the slot's call still waits, or NULL. */
struct channel *channels_find_waiting(const struct channels *channels, const struct slot *slot);
/* Whether the thread still waits in this call, so that what we read from it was its own. */
bool channel_is_waiting(const struct channel *channel, const struct slot *slot);
/* Puts fd under the waiting thread's number. -ENOENT if the call has been cancelled. */
int channel_install(const struct channel *channel, const struct slot *slot, int fd, int number,
		    bool close_on_exec);
/* The same under a new number, which it returns. */
int channel_add_fd(const struct channel *channel, const struct slot *slot, int fd,
		   bool close_on_exec);
/* Ends the call with a new descriptor as its result. After -EMFILE the call still waits. */
int channel_answer_with_fd(const struct channel *channel, const struct slot *slot, int fd,
			   bool close_on_exec);
/* result is a value or a negative errno. These return whether the call was still there. */
bool channel_answer(const struct channel *channel, const struct slot *slot, int64_t result);
bool channel_continue(const struct channel *channel, const struct slot *slot);
struct slot *channel_take_slot(const struct channel *channel);
void channels_release_slot(struct channels *channels, struct slot *slot);
