/*
 * bypass4netns inside conmon, which calls bypass4netns_start() before it runs the runtime, and
 * bypass4netns_finish() before it closes its descriptors.
 *
 * The supervisor has a thread of its own, since conmon's main loop waits for the runtime, the log
 * and attached clients, and a trapped call must not.
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <bypass4netns-oci.h>
#include <errno.h>
#include <glib.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "cli.h"
#include "parent_pipe_fd.h"
#include "utils.h"

void bypass4netns_start(void);
void bypass4netns_finish(void);

static pthread_t thread;
static pid_t owner; /* the process that has the thread, or 0 */
static int done;

static void log_line(G_GNUC_UNUSED enum b4ns_log_level level, const char *message,
		     G_GNUC_UNUSED void *data)
{
	nwarnf("bypass4netns: %s", message);
}

/* The engine shows this as the reason why the container did not start. */
static G_NORETURN void fail(const char *cause)
{
	write_or_close_sync_fd(&sync_pipe_fd, -1, g_strconcat("bypass4netns: ", cause, NULL));
	bypass4netns_finish();
	exit(EXIT_FAILURE);
}

static void *serve(void *supervisor)
{
	b4ns_oci_supervisor_run(supervisor, done);
	b4ns_oci_supervisor_free(supervisor);
	return NULL;
}

/* conmon's signals are not for the thread. */
static void start_thread(struct b4ns_oci_supervisor *supervisor)
{
	sigset_t all, before;
	int error;

	done = eventfd(0, EFD_CLOEXEC);
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	error = done < 0 ? errno : pthread_create(&thread, NULL, serve, supervisor);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	if (error) {
		b4ns_oci_supervisor_free(supervisor);
		fail(g_strerror(error));
	}
	owner = getpid();
	atexit(bypass4netns_finish);
}

/* An exec has a conmon of its own, but its runtime hands it over to the container's. */
void bypass4netns_start(void)
{
	g_autofree char *path =
		opt_exec ? NULL : g_build_filename(opt_bundle_path, "config.json", NULL);
	g_autofree char *text = NULL, *cause = NULL, *config = NULL;
	struct b4ns_oci_supervisor *supervisor;
	g_autoptr(GError) error = NULL;
	gsize length;

	if (!path || !g_file_get_contents(path, &text, &length, NULL))
		return;
	if (b4ns_oci_supervisor_new(text, length, log_line, NULL, &supervisor, &cause) < 0)
		fail(cause);
	if (!supervisor)
		return;
	config = g_strdup(b4ns_oci_supervisor_get_config(supervisor));
	start_thread(supervisor);
	/* The engine writes this file anew for each start. */
	if (!g_file_set_contents_full(path, config, -1, G_FILE_SET_CONTENTS_NONE, 0600, &error))
		fail(error->message);
}

void bypass4netns_finish(void)
{
	if (owner != getpid())
		return;
	owner = 0;
	eventfd_write(done, 1);
	/* Processes that have outlived the container must not keep conmon from reporting its end.
	 */
	pthread_timedjoin_np(thread, NULL, &(struct timespec){ time(NULL) + 2, 0 });
}
