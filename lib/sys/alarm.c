/*
 * The guard against blocking calls.
 *
 * We work on sockets that the container holds too. A hostile thread can make one blocking just
 * before we use it, or make us its last holder with SO_LINGER set. A signal ends either wait. The
 * alarm runs only while there is work, so an idle thread is never woken.
 */
#include "sys/alarm.h"

#include <glib.h>

#include "sys/fd.h"

#ifndef sigev_notify_thread_id
#define sigev_notify_thread_id _sigev_un._tid
#endif

static void interrupt(G_GNUC_UNUSED int signal)
{
}

int alarm_install(int signal)
{
	return or_errno(sigaction(signal, &(struct sigaction){ .sa_handler = interrupt }, NULL));
}

/* crun blocks every signal, so the alarm is aimed at this thread, and unblocked here alone. */
void alarm_begin(struct alarm *alarm, int signal, long period_ms)
{
	struct sigevent event = { .sigev_notify = SIGEV_THREAD_ID, .sigev_signo = signal };
	sigset_t one;

	*alarm = (struct alarm){ .period_ns = period_ms * 1000 * 1000 };
	if (!signal)
		return;
	event.sigev_notify_thread_id = gettid();
	if (timer_create(CLOCK_MONOTONIC, &event, &alarm->timer) < 0)
		return;
	alarm->signal = signal;
	sigemptyset(&one);
	sigaddset(&one, signal);
	pthread_sigmask(SIG_UNBLOCK, &one, &alarm->mask);
}

void alarm_end(struct alarm *alarm)
{
	if (!alarm->signal)
		return;
	timer_delete(alarm->timer);
	if (sigismember(&alarm->mask, alarm->signal))
		pthread_sigmask(SIG_SETMASK, &alarm->mask, NULL);
}

static void arm(struct alarm *alarm, bool on)
{
	struct timespec period = { .tv_nsec = on ? alarm->period_ns : 0 };

	if (alarm->signal && on != alarm->armed)
		timer_settime(alarm->timer, 0, &(struct itimerspec){ period, period }, NULL);
	alarm->armed = on;
}

void alarm_work(struct alarm *alarm)
{
	alarm->worked = true;
	arm(alarm, true);
}

void alarm_idle(struct alarm *alarm)
{
	arm(alarm, alarm->worked);
	alarm->worked = false;
}
