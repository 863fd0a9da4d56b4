/*
 * For a while, a connection that we accept for a program exists only in our descriptor table. So
 * a helper shares that table, and sleeps. If we are killed, the table lives on, and the helper
 * sends such connections to a socket that is in the store. They are known by their lack of
 * FD_CLOEXEC, since only a flag of accept4 is sure to be set in time.
 */
#include "sys/rescue.h"

#include <dirent.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "sys/fd.h"
#include "sys/helper.h"
#include "sys/kernel.h"
#include "sys/lock.h"
#include "sys/sock.h"

enum { PATIENCE_MS = 1000, FDS_AT_ONCE = 250 };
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
	char room[CMSG_SPACE(FDS_AT_ONCE * sizeof(int))];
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

static void send_fds(int sender, const int *fds, size_t count)
{
	union passed control = { .header = { .cmsg_len = CMSG_LEN(count * sizeof(*fds)),
					     .cmsg_level = SOL_SOCKET,
					     .cmsg_type = SCM_RIGHTS } };
	struct msghdr message = { .msg_iov = &(struct iovec){ "", 1 },
				  .msg_iovlen = 1,
				  .msg_control = &control,
				  .msg_controllen = CMSG_SPACE(count * sizeof(*fds)) };

	memcpy(CMSG_DATA(&control.header), fds, count * sizeof(*fds));
	sendmsg(sender, &message, MSG_DONTWAIT | MSG_NOSIGNAL);
}

static bool is_covered(int fd)
{
	return fd > STDERR_FILENO && fcntl(fd, F_GETFD) == 0 &&
	       sock_get_int(fd, SOL_SOCKET, SO_TYPE) == SOCK_STREAM &&
	       !sock_get_int(fd, SOL_SOCKET, SO_ACCEPTCONN);
}

/* This also runs in the helper, so it allocates nothing. */
static void save_all(int sender)
{
	auto_fd table = open("/proc/thread-self/fd", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	struct dirent entries[16];
	int fds[FDS_AT_ONCE];
	size_t count = 0;
	long size;

	while ((size = syscall(SYS_getdents64, table, entries, sizeof(entries))) > 0) {
		for (long at = 0; at < size;) {
			const struct dirent *entry = (struct dirent *)((char *)entries + at);

			fds[count] = (int)strtol(entry->d_name, NULL, 10);
			if (is_covered(fds[count]) && ++count == FDS_AT_ONCE) {
				send_fds(sender, fds, count);
				count = 0;
			}
			at += entry->d_reclen;
		}
	}
	if (count)
		send_fds(sender, fds, count);
}

void rescue_save(struct rescue *rescue)
{
	if (rescue->helper)
		save_all(rescue->ends[SENDER]);
}

static int wait_and_save(void *data)
{
	const struct rescue *rescue = data;

	prctl(PR_SET_NAME, "b4ns-rescue");
	prctl(PR_SET_PDEATHSIG, SIGCONT); /* in case someone has stopped us */
	while (poll(&(struct pollfd){ .fd = rescue->parent, .events = POLLIN }, 1, -1) <= 0)
		;
	save_all(rescue->ends[SENDER]);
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

static bool prepare(struct rescue *rescue)
{
	return rescue->helper || start(rescue);
}

int rescue_accept(struct rescue *rescue, int listener, struct raw_address *peer, int flags)
{
	peer->length = sizeof(peer->storage);
	return or_errno(accept4(listener, &peer->any, &peer->length,
				flags | (prepare(rescue) ? 0 : SOCK_CLOEXEC)));
}

bool rescue_cover(struct rescue *rescue, int fd)
{
	return prepare(rescue) && fcntl(fd, F_SETFD, 0) == 0;
}

static void clear_saved(void *saved)
{
	fd_clear(&((struct saved *)saved)->fd);
}

static int compare_saved(const void *a, const void *b)
{
	const struct saved *first = a, *second = b;

	return (first->cookie > second->cookie) - (first->cookie < second->cookie);
}

GArray *rescue_collect(struct rescue *rescue)
{
	GArray *saved = g_array_new(FALSE, FALSE, sizeof(struct saved));
	struct pollfd stored = { .fd = store_take(rescue->store, "rescue"), .events = POLLIN };

	g_array_set_clear_func(saved, clear_saved);
	while (stored.fd >= 0 && poll(&stored, 1, PATIENCE_MS) > 0) {
		union passed control;
		char byte;
		struct msghdr message = { .msg_iov = &(struct iovec){ &byte, 1 },
					  .msg_iovlen = 1,
					  .msg_control = &control,
					  .msg_controllen = sizeof(control) };

		if (recvmsg(stored.fd, &message, MSG_CMSG_CLOEXEC) <= 0)
			break;
		for (size_t at = CMSG_LEN(0);
		     CMSG_FIRSTHDR(&message) && at < control.header.cmsg_len; at += sizeof(int)) {
			struct saved one;

			memcpy(&one.fd, control.room + at, sizeof(one.fd));
			one.cookie = sock_get_u64(one.fd, SO_COOKIE);
			g_array_append_val(saved, one);
		}
	}
	store_close(rescue->store, &stored.fd);
	/* Only now, since our own helper's socket takes the same name in the store. */
	for (guint i = 0; i < saved->len; i++)
		rescue_cover(rescue, g_array_index(saved, struct saved, i).fd);
	g_array_sort(saved, compare_saved);
	return saved;
}

int rescue_take(GArray *saved, uint64_t cookie)
{
	guint index;

	if (!g_array_binary_search(saved, &(struct saved){ cookie }, compare_saved, &index))
		return -1;
	return fd_steal(&g_array_index(saved, struct saved, index).fd);
}
