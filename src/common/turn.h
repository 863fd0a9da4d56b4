#pragma once

#include "bypass4netns.h"

/*
 * Waits for the context or for own_fd, and dispatches the context. Returns whether own_fd is
 * readable. Takes over SIGALRM, so any blocking call of the program's may end with EINTR.
 */
bool turn_take(struct b4ns_context *context, int own_fd);
/* The same with the arguments and the result of poll(). */
int turn_poll(struct b4ns_context *context, struct pollfd *own, size_t own_count, int timeout);
/* Stops the alarm, until the next turn. */
void turn_pause(void);
