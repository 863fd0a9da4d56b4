/* The guard against blocking calls ends a wait while it is on, and never one outside. */
#include "sys/alarm.h"

#include <errno.h>
#include <glib.h>
#include <unistd.h>

static void *wait_guarded(G_GNUC_UNUSED void *data)
{
	struct alarm alarm;
	sigset_t pending;
	int silent[2];
	char byte;

	g_assert_cmpint(pipe(silent), ==, 0);
	alarm_begin(&alarm, SIGRTMAX, 10);
	alarm_work(&alarm);
	g_assert_true(read(silent[0], &byte, 1) < 0 && errno == EINTR);
	alarm_end(&alarm);
	g_assert_cmpint(usleep(50 * 1000), ==, 0);
	sigpending(&pending);
	g_assert_false(sigismember(&pending, SIGRTMAX));
	return NULL;
}

int main(void)
{
	GThread *other;
	sigset_t all;

	/* As in crun, every signal is blocked. */
	g_assert_cmpint(alarm_install(SIGRTMAX), ==, 0);
	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, NULL);
	other = g_thread_new("other", wait_guarded, NULL);
	wait_guarded(NULL);
	g_thread_join(other);
	return 0;
}
