/* A daemon that is no longer wanted: it was told so, or its program has been uninstalled. */
#include "ending.h"

#include <errno.h>
#include <sys/inotify.h>
#include <unistd.h>

#include "common/cli.h"
#include "common/fd.h"
#include "loop.h"

/* An installer may delete the old program before it writes the new one. */
enum { REPLACED_WITHIN_US = 2 * G_USEC_PER_SEC };

struct ending {
	const struct daemon *daemon;
	int inotify;
	GSource *watch, *timer;
	bool is_uninstalled;
};

static void look(void *data)
{
	struct ending *ending = data;
	const char *program = ending->daemon->options->program;

	ending->is_uninstalled = access(program, F_OK) < 0 && errno == ENOENT;
	if (ending->is_uninstalled)
		cli_say(B4NS_LOG_INFO, "%s is gone, so the daemon ends with its last container",
			program);
}

static void look_soon(void *data)
{
	struct ending *ending = data;
	char events[4096];

	while (read(ending->inotify, events, sizeof(events)) > 0)
		;
	loop_wait(ending->timer, 0, g_get_monotonic_time() + REPLACED_WITHIN_US);
}

struct ending *ending_new(const struct daemon *daemon)
{
	const char *program = daemon->options->program;
	struct ending *ending = g_new(struct ending, 1);
	g_autofree char *folder = program ? g_path_get_dirname(program) : NULL;

	*ending = (struct ending){ daemon, inotify_init1(IN_NONBLOCK | IN_CLOEXEC) };
	ending->watch = loop_watch(ending->inotify, look_soon, ending);
	ending->timer = loop_watch(-1, look, ending);
	if (!folder)
		return ending;
	inotify_add_watch(ending->inotify, folder, IN_CREATE | IN_DELETE | IN_MOVE | IN_MOVE_SELF);
	if (access(program, F_OK) < 0) /* it went while an earlier worker was serving */
		look_soon(ending);
	return ending;
}

void ending_free(struct ending *ending)
{
	loop_unwatch(&ending->watch);
	loop_unwatch(&ending->timer);
	fd_close(&ending->inotify);
	g_free(ending);
}

bool ending_is_due(const struct ending *ending)
{
	return ending->is_uninstalled || ending->daemon->exits_when_idle ||
	       ending->daemon->is_stopped;
}
