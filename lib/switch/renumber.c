/*
 * epoll knows an entry by its file and its descriptor number. For the program's later MOD and DEL
 * to find an entry that we add, the socket must have the program's number in our table too.
 */
#include "switch/renumber.h"

#include <fcntl.h>
#include <signal.h>
#include <stdbool.h>

#if __has_include(<sys/single_threaded.h>)
#include <sys/single_threaded.h>
#define SINGLE_THREADED __libc_single_threaded
#else
#define SINGLE_THREADED false
#endif

#include "fd.h"
#include "notify/helper.h"

struct errand {
	int instance, operation, fd, number;
	struct epoll_event event;
};

/* Moves whatever has the number aside, and puts it back. */
static int displace(void *data)
{
	struct errand *errand = data;
	int flags = fcntl(errand->number, F_GETFD), result;
	auto_fd aside = fcntl(errand->number, F_DUPFD_CLOEXEC, 0);

	if (aside < 0 || dup3(errand->fd, errand->number, O_CLOEXEC) < 0)
		return -errno;
	result = or_errno(epoll_ctl(errand->instance == errand->number ? aside : errand->instance,
				    errand->operation, errand->number, &errand->event));
	dup3(aside, errand->number, flags & FD_CLOEXEC ? O_CLOEXEC : 0);
	return result;
}

int renumbered_epoll_ctl(int instance, int operation, int fd, int number, struct epoll_event event)
{
	struct errand errand = { instance, operation, fd, number, event };
	auto_fd twin = fd == number ? -1 : fcntl(fd, F_DUPFD_CLOEXEC, number);
	sigset_t all, before;
	int result;

	if (fd == number || twin == number)
		return or_errno(epoll_ctl(instance, operation, number, &event));
	if (twin < 0)
		return -errno;
	/* Another thread might use the number meanwhile, so then it is done in a copy of the table.
	 */
	if (!SINGLE_THREADED)
		return helper_run(0, displace, &errand, sizeof(errand));
	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, &before);
	result = displace(&errand);
	sigprocmask(SIG_SETMASK, &before, NULL);
	return result;
}
