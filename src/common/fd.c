/* Plain work on descriptors. */
#include "common/fd.h"

#include <errno.h>
#include <poll.h>
#include <unistd.h>

void fd_close(int *fd)
{
	int saved = errno;

	if (*fd >= 0)
		close(*fd);
	*fd = -1;
	errno = saved;
}

bool fd_read_all(int fd, GString *text, size_t most)
{
	char piece[16 * 1024];
	ssize_t length;

	while ((length = TEMP_FAILURE_RETRY(read(fd, piece, sizeof(piece)))) > 0) {
		if (g_string_append_len(text, piece, length)->len > most) {
			errno = EFBIG;
			return false;
		}
	}
	return length == 0;
}

bool fd_wait(int fd, int seconds)
{
	return poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, seconds * 1000) == 1;
}
