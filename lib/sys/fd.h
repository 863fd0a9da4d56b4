/* Descriptors that are released by scope. */
#pragma once

#include <errno.h>
#include <unistd.h>

/* Leaves errno alone, so that it can run between a failed call and "return -errno". */
static inline void fd_clear(int *fd)
{
	int saved = errno;

	if (*fd >= 0)
		close(*fd);
	*fd = -1;
	errno = saved;
}

static inline int fd_steal(int *fd)
{
	int stolen = *fd;

	*fd = -1;
	return stolen;
}

/* A system call's result in the library's convention. */
static inline int or_errno(long result)
{
	return result < 0 ? -errno : (int)result;
}

#define auto_fd __attribute__((cleanup(fd_clear))) int
