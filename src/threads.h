#pragma once

#include <glib.h>

#include "bypass4netns.h"

/* Serves the container in a thread of its own. If none can be made, the main loop serves it. */
void threads_start(struct b4ns_container *container);
/*
 * Gives the containers back to the main loop, and returns them. *all_ended is false if a thread is
 * stuck, as it is while a container does not supply the memory that a call names.
 */
GPtrArray *threads_stop(struct b4ns_context *context, bool *all_ended);
/* Forgets the threads of the process that this one is a fork of. */
void threads_reset(void);
