/*
 * bypass4netns inside crun. "create" and "run" load the container through this file.
 *
 * crun exits once it has created a container, so the supervisor is a detached fork of it. That ends
 * with the container's last process.
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <bypass4netns-oci.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <syslog.h>
#include <unistd.h>

#include "libcrun/container.h"
#include "libcrun/error.h"

enum { LINK = 3 };

/* What the supervisor says first. The new config.json or the cause follows, and then a NUL. */
enum { SERVES = '+', DECLINES = '0', FAILS = '!' };

libcrun_container_t *bypass4netns_load(const char *path, libcrun_error_t *error);

/* Reads up to a NUL or the end, and closes the stream. */
static char *read_text(FILE *stream)
{
	char *text = NULL;

	if (stream && getdelim(&text, &(size_t){ 0 }, '\0', stream) < 0) {
		free(text);
		text = NULL;
	}
	if (stream)
		fclose(stream);
	return text;
}

static void log_line(enum b4ns_log_level level, const char *message, void *data)
{
	(void)data;
	syslog(level == B4NS_LOG_ERROR ? LOG_ERR : LOG_WARNING, "bypass4netns: %s", message);
}

/* Whoever started crun waits for the end of its pipes, so we must keep none of them. */
static void detach(int link)
{
	struct rlimit files;
	int null = open("/dev/null", O_RDWR);

	for (int fd = 0; fd < LINK; fd++)
		dup2(null, fd);
	dup2(link, LINK);
	close_range(LINK + 1, ~0U, 0);
	setsid();
	prctl(PR_SET_NAME, "crun-b4ns");
	signal(SIGPIPE, SIG_IGN);
	if (chdir("/") == 0 && getrlimit(RLIMIT_NOFILE, &files) == 0)
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){ files.rlim_max, files.rlim_max });
}

static void supervise(const char *text)
{
	struct b4ns_oci_supervisor *supervisor;
	char *cause = NULL;

	if (b4ns_oci_supervisor_new(text, strlen(text), log_line, NULL, &supervisor, &cause) < 0) {
		dprintf(LINK, "%c%s%c", FAILS, cause, '\0');
	} else if (!supervisor) {
		dprintf(LINK, "%c%c", DECLINES, '\0');
	} else {
		dprintf(LINK, "%c%s%c", SERVES, b4ns_oci_supervisor_get_config(supervisor), '\0');
		b4ns_oci_supervisor_run(supervisor, LINK);
		b4ns_oci_supervisor_free(supervisor);
	}
}

/* Returns the supervisor's answer, or NULL. Our end of the link stays open until crun exits. */
static char *start_supervisor(const char *text)
{
	int link[2];
	pid_t child;

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, link) < 0)
		return NULL;
	child = fork();
	if (child == 0) {
		if (fork() == 0) {
			detach(link[1]);
			supervise(text);
		}
		_exit(0);
	}
	close(link[1]);
	if (child > 0)
		waitpid(child, NULL, 0);
	return read_text(fdopen(fcntl(link[0], F_DUPFD_CLOEXEC, 0), "r"));
}

/* The bundle is left alone. crun keeps its own copy of what it has loaded, for "exec". */
libcrun_container_t *bypass4netns_load(const char *path, libcrun_error_t *error)
{
	char *text = read_text(fopen(path, "re"));
	bool may_ask = text && strcasestr(text, "\"bypass4");
	char *answer = may_ask ? start_supervisor(text) : NULL;
	libcrun_container_t *container;

	if (may_ask && (!answer || *answer == FAILS))
		libcrun_fail_with_error(0, "bypass4netns: %s",
					answer ? answer + 1 : "cannot start");
	container = answer && *answer == SERVES ?
			    libcrun_container_load_from_memory(answer + 1, error) :
			    libcrun_container_load_from_file(path, error);
	free(answer);
	free(text);
	return container;
}
