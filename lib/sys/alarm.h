#pragma once

#include <glib.h>
#include <signal.h>
#include <stdbool.h>
#include <time.h>

/* Interrupts the calling thread's system calls at intervals. */
struct alarm {
	int signal; /* 0 if there is no alarm */
	long period_ns;
	timer_t timer;
	sigset_t mask;
	bool armed, worked;
};

/* Gives the signal a handler that does nothing. */
int alarm_install(int signal);

/* With a signal of 0 these all do nothing. The alarm is off until alarm_work(). */
void alarm_begin(struct alarm *alarm, int signal, long period_ms);
void alarm_end(struct alarm *alarm);

/* Call these before work, and when a wait for work has been interrupted. */
void alarm_work(struct alarm *alarm);
void alarm_idle(struct alarm *alarm);

typedef struct alarm alarm_t;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(alarm_t, alarm_end)
