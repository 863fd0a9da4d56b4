/* Plain work on descriptors. */
#include "common/fd.h"

#include <errno.h>
#include <linux/seccomp.h>
#include <sys/ioctl.h>
#include <unistd.h>

void fd_close(int *fd)
{
	int saved = errno;

	if (*fd >= 0)
		close(*fd);
	*fd = -1;
	errno = saved;
}

bool fd_is_filter(int fd)
{
	uint64_t id = 0;

	return TEMP_FAILURE_RETRY(ioctl(fd, SECCOMP_IOCTL_NOTIF_ID_VALID, &id)) < 0 &&
	       errno == ENOENT;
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

bool fd_wait_until(int fd, short events, gint64 deadline)
{
	struct pollfd wanted = { fd, events, 0 };
	int count;

	do {
		gint64 left = MAX(deadline - g_get_monotonic_time(), 0);

		count = poll(&wanted, 1, (int)((left + 999) / 1000));
	} while (count < 0 && errno == EINTR);
	return count == 1;
}

bool fd_wait(int fd, int seconds)
{
	return fd_wait_until(fd, POLLIN, g_get_monotonic_time() + seconds * G_TIME_SPAN_SECOND);
}
