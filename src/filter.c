/*
 * Seccomp filters that the library does not serve. A runtime waits for no answer to its hand-over,
 * and if we closed the descriptor, the container would run on with ENOSYS from every trapped call.
 * So the only way to make its start fail is to kill it.
 */
#include "filter.h"

#include <errno.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <signal.h>
#include <stdint.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "loop.h"

struct refusal {
	int fd;
	GSource *watch;
};

bool filter_is_notify_fd(int fd)
{
	uint64_t id = 0;

	return TEMP_FAILURE_RETRY(ioctl(fd, SECCOMP_IOCTL_NOTIF_ID_VALID, &id)) < 0 &&
	       errno == ENOENT;
}

static void refuse_call(void *data)
{
	struct refusal *refusal = data;
	struct pollfd state = { refusal->fd, POLLIN, 0 };
	struct seccomp_notif call = { 0 };

	poll(&state, 1, 0);
	if (state.revents & POLLHUP) {
		loop_unwatch(&refusal->watch);
	} else if (state.revents & POLLIN &&
		   ioctl(refusal->fd, SECCOMP_IOCTL_NOTIF_RECV, &call) == 0) {
		if (call.pid)
			kill((pid_t)call.pid, SIGKILL);
		ioctl(refusal->fd, SECCOMP_IOCTL_NOTIF_SEND,
		      &(struct seccomp_notif_resp){ .id = call.id, .error = -EACCES });
	}
}

static void free_refusal(void *data)
{
	struct refusal *refusal = data;

	close(refusal->fd);
	g_free(refusal);
}

void filter_refuse(int fd, pid_t pid)
{
	struct refusal *refusal = g_new(struct refusal, 1);

	*refusal = (struct refusal){ fd, loop_watch(fd, refuse_call, refusal) };
	g_source_set_callback(refusal->watch, NULL, refusal, free_refusal);
	if (pid > 0)
		kill(pid, SIGKILL);
}
