/*
 * To carry a socket's epoll entries over, the library needs the program's descriptor number in our
 * own table, and must fork if we use that number ourselves. So we keep the low ones for it.
 */
#include "numbers.h"

#include <fcntl.h>
#include <glib.h>
#include <sys/resource.h>
#include <unistd.h>

enum { MOST = 512, SHARE_OF_LIMIT = 16 };

static int count;
static bool occupied[MOST];

void numbers_occupy(void)
{
	struct rlimit limit = { 0 };
	int fd;

	getrlimit(RLIMIT_NOFILE, &limit);
	count = (int)MIN(MOST, limit.rlim_cur / SHARE_OF_LIMIT);
	memset(occupied, 0, sizeof(occupied));
	while ((fd = open("/", O_PATH | O_CLOEXEC)) >= 0 && fd < count)
		occupied[fd] = fd > STDERR_FILENO;
	if (fd >= 0)
		close(fd);
}

int numbers_move_up(int fd)
{
	int moved = fd > STDERR_FILENO && fd < count ? fcntl(fd, F_DUPFD_CLOEXEC, 0) : -1;

	if (moved < 0)
		return fd;
	/* The lowest free number is now this one. */
	close(fd);
	occupied[fd] = open("/", O_PATH | O_CLOEXEC) == fd;
	return moved;
}

void numbers_give(struct b4ns_context *context)
{
	for (int fd = 0; fd < MOST; fd++)
		if (occupied[fd])
			b4ns_context_give_fd(context, fd);
}
