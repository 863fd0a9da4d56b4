#pragma once

#include "container.h"

/* One seccomp notify descriptor. */
struct channel {
	struct b4ns_container *container;
	uint32_t number; /* never 0 */
	int fd;
	int embedders_fd; /* how b4ns_container_handle_request() names it */
	struct watch *watch;
};

void channel_free(struct channel *channel);
/* Takes the container's channels from the store; returns whether there were any. */
bool channels_resume(struct b4ns_container *container);

/* Whether the thread still waits in this call, so that what we read from it was its own. */
bool channel_is_waiting(const struct channel *channel, const struct slot *slot);
/* Puts fd under the waiting thread's number. -ENOENT if the call has been cancelled. */
int channel_install(const struct channel *channel, const struct slot *slot, int fd, int number,
		    bool close_on_exec);
/* result is a value or a negative errno. These return whether the call was still there. */
bool channel_answer(const struct channel *channel, const struct slot *slot, int64_t result);
bool channel_continue(const struct channel *channel, const struct slot *slot);
void channel_release(const struct channel *channel, struct slot *slot);
