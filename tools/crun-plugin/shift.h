#pragma once

#include <glib.h>
#include <signal.h>
#include <time.h>

/* One thread's right to take turns at what a lock guards. */
struct shift {
	GMutex *lock;
	timer_t alarm;
	sigset_t mask; /* the thread's own, during a turn */
};

/* Only the calling thread may use the shift. Returns 0 or a negative errno. */
int shift_init(struct shift *shift, GMutex *lock);
void shift_clear(struct shift *shift);

/* Between these two the thread holds the lock, and none of its system calls waits for long. */
void shift_begin(struct shift *shift);
void shift_end(struct shift *shift);
