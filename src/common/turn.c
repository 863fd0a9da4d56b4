/*
 * One turn of a supervisor's loop, under an alarm.
 *
 * The library works on sockets that the container holds too. A hostile thread can make one blocking
 * just before we connect it, or make us its last holder with SO_LINGER set. A signal ends either
 * wait. The alarm runs only while there is work, so an idle supervisor is never woken.
 */
#include "common/turn.h"

#include <glib.h>
#include <signal.h>
#include <sys/time.h>

enum { ALARM_US = 10 * 1000 };

static bool armed, worked;

static void interrupt(G_GNUC_UNUSED int signal)
{
}

static void set_alarm(bool on)
{
	struct timeval period = { .tv_usec = on ? ALARM_US : 0 };

	if (on == armed)
		return;
	sigaction(SIGALRM, &(struct sigaction){ .sa_handler = interrupt }, NULL);
	setitimer(ITIMER_REAL, &(struct itimerval){ period, period }, NULL);
	armed = on;
}

void turn_pause(void)
{
	set_alarm(false);
}

int turn_poll(struct b4ns_context *context, struct pollfd *own, size_t own_count, int timeout)
{
	g_autofree struct pollfd *fds = g_new(struct pollfd, own_count + B4NS_POLLFDS_MAX);
	size_t count = b4ns_context_fill_pollfds(context, fds + own_count);
	int ready;

	memcpy(fds, own, own_count * sizeof(*own));
	ready = poll(fds, own_count + count, timeout);
	if (ready < 0) {
		set_alarm(worked);
		worked = false;
		return 0;
	}
	worked = true;
	set_alarm(true);
	b4ns_context_dispatch_pollfds(context, fds + own_count, count);
	memcpy(own, fds, own_count * sizeof(*own));
	return ready;
}

bool turn_take(struct b4ns_context *context, int own_fd)
{
	struct pollfd own = { .fd = own_fd, .events = POLLIN };

	turn_poll(context, &own, 1, -1);
	return own.revents != 0;
}
