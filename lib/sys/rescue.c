/*
 * For a moment, a connection that we accept for a program exists only in our descriptor table. So
 * a helper shares that table, and sleeps. If we are killed, the table lives on, and the helper
 * sends such connections to a socket that is in the store. They are known by their lack of
 * FD_CLOEXEC, since only a flag of accept4 is sure to be set in time.
 */
#include "sys/rescue.h"

#include <dirent.h>
#include <poll.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "sys/fd.h"
#include "sys/helper.h"
#include "sys/kernel.h"
#include "sys/lock.h"
#include "sys/sock.h"

enum { PATIENCE_MS = 1000 };
enum { STORED, SENDER };

struct rescue {
	pthread_mutex_t lock;
	struct store *store;
	struct helper *_Atomic helper;
	int ends[2];
	int parent; /* a pidfd */
};

union passed {
	struct cmsghdr header;
	char room[CMSG_SPACE(sizeof(int))];
};

struct rescue *rescue_new(struct store *store)
{
	struct rescue *rescue = g_new(struct rescue, 1);

	*rescue = (struct rescue){ MUTEX_INIT, store, NULL, { -1, -1 }, -1 };
	return rescue;
}

static void close_ends(struct rescue *rescue)
{
	store_close(rescue->store, &rescue->ends[STORED]);
	/* This is the end for the reader, even if a child of the embedder's has a copy. */
	shutdown(rescue->ends[SENDER], SHUT_WR);
	fd_clear(&rescue->ends[SENDER]);
	fd_clear(&rescue->parent);
}

void rescue_free(struct rescue *rescue)
{
	if (rescue->helper)
		helper_stop(rescue->helper);
	close_ends(rescue);
	g_free(rescue);
}

static void save(int sender, int fd)
{
	union passed control = { { CMSG_LEN(sizeof(fd)), SOL_SOCKET, SCM_RIGHTS } };
	struct msghdr message = { .msg_iov = &(struct iovec){ "", 1 },
				  .msg_iovlen = 1,
				  .msg_control = &control,
				  .msg_controllen = sizeof(control) };
	struct address peer;

	memcpy(CMSG_DATA(&control.header), &fd, sizeof(fd));
	if (fcntl(fd, F_GETFD) == 0 && sock_get_peer(fd, &peer))
		sendmsg(sender, &message, MSG_DONTWAIT | MSG_NOSIGNAL);
}

static int wait_and_save(void *data)
{
	const struct rescue *rescue = data;
	struct dirent64 entries[16];
	long size;
	int table;

	prctl(PR_SET_NAME, "b4ns-rescue");
	while (poll(&(struct pollfd){ .fd = rescue->parent, .events = POLLIN }, 1, -1) <= 0)
		;
	table = open("/proc/self/fd", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	while ((size = syscall(SYS_getdents64, table, entries, sizeof(entries))) > 0) {
		for (long at = 0; at < size;) {
			const struct dirent64 *entry = (struct dirent64 *)((char *)entries + at);

			if (g_ascii_isdigit(*entry->d_name))
				save(rescue->ends[SENDER], (int)strtol(entry->d_name, NULL, 10));
			at += entry->d_reclen;
		}
	}
	/* The next supervisor must find the programs' sockets let go. */
	syscall(SYS_close_range, 0, rescue->ends[SENDER] - 1, 0);
	syscall(SYS_close_range, rescue->ends[SENDER] + 1, ~0U, 0);
	return shutdown(rescue->ends[SENDER], SHUT_WR);
}

static bool start(struct rescue *rescue)
{
	WITH_LOCK(&rescue->lock);

	if (rescue->helper || !store_is_connected(rescue->store))
		return rescue->helper;
	rescue->parent = (int)syscall(SYS_pidfd_open, getpid(), 0);
	if (rescue->parent >= 0 &&
	    socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, rescue->ends) == 0)
		rescue->helper = helper_start(CLONE_FILES, wait_and_save, rescue, sizeof(*rescue));
	if (rescue->helper)
		store_put(rescue->store, rescue->ends[STORED], "rescue");
	else
		close_ends(rescue);
	return rescue->helper;
}

bool rescue_prepare(struct rescue *rescue)
{
	return rescue->helper || start(rescue);
}

static void clear_fd(void *fd)
{
	fd_clear(fd);
}

GArray *rescue_collect(struct store *store)
{
	GArray *saved = g_array_new(FALSE, FALSE, sizeof(int));
	struct pollfd stored = { .fd = store_take(store, "rescue"), .events = POLLIN };

	g_array_set_clear_func(saved, clear_fd);
	while (stored.fd >= 0 && poll(&stored, 1, PATIENCE_MS) > 0) {
		union passed control;
		char byte;
		struct msghdr message = { .msg_iov = &(struct iovec){ &byte, 1 },
					  .msg_iovlen = 1,
					  .msg_control = &control,
					  .msg_controllen = sizeof(control) };

		if (recvmsg(stored.fd, &message, MSG_CMSG_CLOEXEC) <= 0)
			break;
		if (CMSG_FIRSTHDR(&message))
			g_array_append_vals(saved, CMSG_DATA(&control.header), 1);
	}
	store_close(store, &stored.fd);
	return saved;
}

int rescue_take(GArray *saved, const struct address *peer)
{
	for (guint i = 0; i < saved->len; i++) {
		int *fd = &g_array_index(saved, int, i);
		struct address found;

		if (sock_get_peer(*fd, &found) && address_equal(&found, peer))
			return fd_steal(fd);
	}
	return -1;
}
