#pragma once

#include <glib.h>

/* The main thread's one event loop. A forked worker opens its own. */
void loop_open(void);
void loop_close(void);
/* Waits for events, and handles them. */
void loop_iterate(void);
/* Gives freed memory back to the system, which malloc does not do behind what is still in use. */
void loop_trim_soon(void);

/* A watch calls handle when fd is readable. Without a descriptor, pass -1. */
GSource *loop_watch(int fd, void (*handle)(void *data), void *data);
/*
 * From now on the watch waits for these events, which may be none, and until this monotonic time,
 * which may be 0 for ever. Once the time has come, it is forgotten.
 */
void loop_wait(GSource *watch, GIOCondition events, gint64 deadline);
/* The watch that is being handled sits out for this long, and then waits to read again. */
void loop_rest(gint64 microseconds);
/* Frees the watch, if there is one. */
void loop_unwatch(GSource **watch);
