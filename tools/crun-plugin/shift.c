/*
 * Taking turns at the context, under the alarm that libbypass4netns(3) asks for.
 *
 * crun blocks every signal, passes each on to the container, and takes EINTR for a failure. So the
 * alarm is aimed at one thread, and is neither armed nor unblocked outside that thread's turn.
 */
#include "shift.h"

#include <errno.h>
#include <unistd.h>

#define ALARM_SIGNAL SIGRTMAX

#ifndef sigev_notify_thread_id
#define sigev_notify_thread_id _sigev_un._tid
#endif

enum { ALARM_NS = 10 * 1000 * 1000 };

static void interrupt(G_GNUC_UNUSED int signal)
{
}

int shift_init(struct shift *shift, GMutex *lock)
{
	struct sigevent event = { .sigev_notify = SIGEV_THREAD_ID, .sigev_signo = ALARM_SIGNAL };

	event.sigev_notify_thread_id = gettid();
	if (timer_create(CLOCK_MONOTONIC, &event, &shift->alarm) < 0)
		return -errno;
	sigaction(ALARM_SIGNAL, &(struct sigaction){ .sa_handler = interrupt }, NULL);
	shift->lock = lock;
	return 0;
}

void shift_clear(struct shift *shift)
{
	if (g_steal_pointer(&shift->lock))
		timer_delete(shift->alarm);
}

static void set_alarm(const struct shift *shift, long nanoseconds)
{
	struct timespec period = { .tv_nsec = nanoseconds };

	timer_settime(shift->alarm, 0, &(struct itimerspec){ period, period }, NULL);
}

void shift_begin(struct shift *shift)
{
	sigset_t alarm;

	g_mutex_lock(shift->lock);
	sigemptyset(&alarm);
	sigaddset(&alarm, ALARM_SIGNAL);
	pthread_sigmask(SIG_UNBLOCK, &alarm, &shift->mask);
	set_alarm(shift, ALARM_NS);
}

void shift_end(struct shift *shift)
{
	set_alarm(shift, 0);
	pthread_sigmask(SIG_SETMASK, &shift->mask, NULL);
	g_mutex_unlock(shift->lock);
}
