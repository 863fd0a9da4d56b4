/*
 * Writes a user's file in place. Renaming a new file over it would part it from its hard links, and
 * lose an owner, an ACL or a security label that we are not allowed to give.
 */
#include "file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

/* Returns 0 or a positive errno. Takes the room first, so that a full disk spoils nothing. */
static int overwrite(int fd, const char *text, size_t length)
{
	struct stat status;
	int error;

	if (fstat(fd, &status) < 0)
		return errno;
	error = S_ISREG(status.st_mode) && length ? posix_fallocate(fd, 0, (off_t)length) : 0;
	if (error)
		return ftruncate(fd, status.st_size) < 0 ? errno : error;
	for (size_t done = 0; done < length;) {
		ssize_t written = TEMP_FAILURE_RETRY(write(fd, text + done, length - done));

		if (written < 0)
			return errno;
		done += (size_t)written;
	}
	if (S_ISREG(status.st_mode) && (ftruncate(fd, (off_t)length) < 0 || fdatasync(fd) < 0))
		return errno;
	return 0;
}

bool file_write(const char *path, const char *text, unsigned int mode, GError **error)
{
	struct stat status;
	bool is_new = lstat(path, &status) < 0;
	int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC | (is_new ? O_EXCL : 0), mode);
	int cause = fd < 0 ? errno : overwrite(fd, text, strlen(text));

	if (fd >= 0)
		close(fd);
	if (fd >= 0 && cause && is_new)
		unlink(path);
	return !cause || fail_with(error, cause, "cannot write %s: %s", path, g_strerror(cause));
}
