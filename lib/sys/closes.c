/*
 * inotify reports the last close of any file, even of a socket that is named by /proc/self/fd. A
 * user may have only 128 instances, so all containers share one, which is made on first use.
 */
#include "sys/closes.h"

#include <sys/eventfd.h>
#include <sys/inotify.h>
#include <sys/socket.h>

#include "sys/fd.h"
#include "sys/lock.h"

struct closes {
	pthread_mutex_t lock;
	int inotify;
	int epoll; /* lets any thread add the inotify instance to the loop */
	struct watch *watch;
	GHashTable *watches; /* a set */
};

struct close_watch {
	int number; /* inotify's; first, as the key */
	struct closes *closes;
	int eventfd;
	_Atomic enum close_state state;
};

static void settle(struct close_watch *watch, enum close_state state)
{
	if (watch && watch->state == CLOSE_NOT_YET) {
		watch->state = state;
		eventfd_write(watch->eventfd, 1);
	}
}

static void give_up_on(void *watch, G_GNUC_UNUSED void *value, G_GNUC_UNUSED void *data)
{
	settle(watch, CLOSE_UNKNOWN);
}

void closes_catch_up(struct closes *closes)
{
	WITH_LOCK(&closes->lock);
	struct inotify_event event; /* no name follows, since no directory is watched */

	while (closes->inotify >= 0 && read(closes->inotify, &event, sizeof(event)) > 0) {
		if (event.mask & IN_Q_OVERFLOW)
			g_hash_table_foreach(closes->watches, give_up_on, NULL);
		else
			settle(g_hash_table_lookup(closes->watches, &event.wd),
			       event.mask & IN_CLOSE_WRITE ? CLOSE_DONE : CLOSE_UNKNOWN);
	}
}

static void on_ready(void *data, G_GNUC_UNUSED uint32_t events)
{
	closes_catch_up(data);
}

struct closes *closes_new(struct loop *loop)
{
	struct closes *closes = g_new(struct closes, 1);

	*closes = (struct closes){ MUTEX_INIT, -1, epoll_create1(EPOLL_CLOEXEC),
				   .watches = g_hash_table_new(g_int_hash, g_int_equal) };
	if (loop && closes->epoll >= 0)
		closes->watch =
			watch_new(loop, WATCH_EVENTS, closes->epoll, EPOLLIN, on_ready, closes);
	return closes;
}

void closes_free(struct closes *closes)
{
	watch_free(closes->watch);
	fd_clear(&closes->epoll);
	fd_clear(&closes->inotify);
	g_hash_table_unref(closes->watches);
	g_free(closes);
}

static int add_watch(struct closes *closes, int fd)
{
	g_autofree char *path = g_strdup_printf("/proc/thread-self/fd/%d", fd);

	return inotify_add_watch(closes->inotify, path,
				 IN_CLOSE_WRITE | IN_ONESHOT | IN_MASK_CREATE);
}

/* Some kernels accept a watch on a socket and never report, so one is tried. */
static bool reports_sockets(struct closes *closes)
{
	auto_fd sample = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	struct inotify_event event;

	add_watch(closes, sample);
	fd_clear(&sample);
	return read(closes->inotify, &event, sizeof(event)) > 0;
}

static bool open_inotify(struct closes *closes)
{
	if (closes->inotify >= 0 || !closes->watch)
		return closes->inotify >= 0;
	closes->inotify = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
	if (closes->inotify >= 0 &&
	    (!reports_sockets(closes) || epoll_ctl(closes->epoll, EPOLL_CTL_ADD, closes->inotify,
						   &(struct epoll_event){ .events = EPOLLIN }) < 0))
		fd_clear(&closes->inotify);
	return closes->inotify >= 0;
}

struct close_watch *close_watch_new(struct closes *closes, int socket, int eventfd)
{
	WITH_LOCK(&closes->lock);
	int number = eventfd >= 0 && open_inotify(closes) ? add_watch(closes, socket) : -1;
	struct close_watch *watch;

	if (number < 0)
		return NULL;
	watch = g_new(struct close_watch, 1);
	*watch = (struct close_watch){ number, closes, eventfd, CLOSE_NOT_YET };
	g_hash_table_add(closes->watches, watch);
	return watch;
}

void close_watch_free(struct close_watch *watch)
{
	if (!watch)
		return;
	WITH_LOCK(&watch->closes->lock);

	if (watch->state != CLOSE_DONE)
		inotify_rm_watch(watch->closes->inotify, watch->number);
	g_hash_table_remove(watch->closes->watches, watch);
	g_free(watch);
}

enum close_state close_watch_get_state(const struct close_watch *watch)
{
	return watch ? watch->state : CLOSE_UNKNOWN;
}
