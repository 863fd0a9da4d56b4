/* The crun plugin's alarm: it ends a wait within a turn, and never one outside. */
#include "shift.h"

#include <errno.h>
#include <unistd.h>

static GMutex lock;

static void *take_turn(G_GNUC_UNUSED void *data)
{
	struct shift shift;
	sigset_t pending;
	int silent[2];
	char byte;

	g_assert_cmpint(pipe(silent), ==, 0);
	g_assert_cmpint(shift_init(&shift, &lock), ==, 0);
	shift_begin(&shift);
	g_assert_true(read(silent[0], &byte, 1) < 0 && errno == EINTR);
	shift_end(&shift);
	g_assert_cmpint(usleep(50 * 1000), ==, 0);
	sigpending(&pending);
	g_assert_false(sigismember(&pending, SIGRTMAX));
	shift_clear(&shift);
	return NULL;
}

int main(void)
{
	GThread *other;
	sigset_t all;

	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, NULL);
	other = g_thread_new("other", take_turn, NULL);
	take_turn(NULL);
	g_thread_join(other);
	return 0;
}
