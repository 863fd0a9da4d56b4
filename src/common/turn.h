#pragma once

#include "bypass4netns.h"

/*
 * Waits for the context or for own_fd, and dispatches the context. Returns whether own_fd is
 * readable. Takes over SIGALRM, so any blocking call of the program's may end with EINTR.
 */
bool turn_take(struct b4ns_context *context, int own_fd);
/* Stops the alarm, until the next turn. */
void turn_pause(void);
