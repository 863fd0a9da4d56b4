/*
 * epoll knows an entry by its file and its descriptor number. For the program's later MOD and DEL
 * to find an entry that we add, the socket must have the program's number in our table too. That is
 * quick if the number is free or ours. Otherwise a helper does it, in a copy of the table.
 */
#include "sys/renumber.h"

#include <fcntl.h>
#include <stdbool.h>
#include <sys/eventfd.h>

#include "sys/fd.h"
#include "sys/helper.h"
#include "sys/lock.h"

struct numbers {
	pthread_mutex_t lock;
	GHashTable *owned; /* a set */
	int filler;	   /* the file that those numbers have between uses */
};

struct change {
	int instance, operation, fd, number;
	struct epoll_event event;
};

static void close_key(void *fd)
{
	close(GPOINTER_TO_INT(fd));
}

struct numbers *numbers_new(void)
{
	struct numbers *numbers = g_new(struct numbers, 1);

	*numbers = (struct numbers){ MUTEX_INIT, g_hash_table_new_full(NULL, NULL, close_key, NULL),
				     -1 };
	return numbers;
}

void numbers_free(struct numbers *numbers)
{
	g_hash_table_unref(numbers->owned);
	fd_clear(&numbers->filler);
	g_free(numbers);
}

int numbers_add(struct numbers *numbers, int fd)
{
	WITH_LOCK(&numbers->lock);

	if (fcntl(fd, F_GETFD) < 0 || g_hash_table_contains(numbers->owned, GINT_TO_POINTER(fd)))
		return -EBADF;
	if (numbers->filler < 0)
		numbers->filler = eventfd(0, EFD_CLOEXEC);
	if (numbers->filler < 0 || dup3(numbers->filler, fd, O_CLOEXEC) < 0)
		return -errno;
	g_hash_table_add(numbers->owned, GINT_TO_POINTER(fd));
	return 0;
}

static int apply(struct change *change)
{
	return or_errno(
		epoll_ctl(change->instance, change->operation, change->number, &change->event));
}

static int overwrite_and_apply(void *data)
{
	struct change *change = data;

	if (change->instance == change->number)
		change->instance = dup(change->instance);
	return dup3(change->fd, change->number, O_CLOEXEC) < 0 ? -errno : apply(change);
}

static bool apply_if_owned(struct numbers *numbers, struct change *change, int *result)
{
	WITH_LOCK(&numbers->lock);

	if (!g_hash_table_contains(numbers->owned, GINT_TO_POINTER(change->number)))
		return false;
	*result = overwrite_and_apply(change);
	dup3(numbers->filler, change->number, O_CLOEXEC);
	return true;
}

int renumbered_epoll_ctl(struct numbers *numbers, int instance, int operation, int fd, int number,
			 struct epoll_event event)
{
	struct change change = { instance, operation, fd, number, event };
	auto_fd copy = -1;
	int result;

	if (apply_if_owned(numbers, &change, &result))
		return result;
	if (fd != number)
		copy = fcntl(fd, F_DUPFD_CLOEXEC, number);
	if (fd == number || copy == number)
		return apply(&change);
	return copy < 0 ? -errno : helper_run(0, overwrite_and_apply, &change, sizeof(change));
}
