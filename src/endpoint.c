/* The daemon's UNIX sockets: for its own user alone. */
#include "endpoint.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/cli.h"
#include "common/fd.h"
#include "common/passing.h"
#include "daemon.h"

int endpoint_lock(const char *path)
{
	g_autofree char *folder = g_path_get_dirname(path);
	int lock;

	if (g_mkdir_with_parents(folder, 0700) < 0)
		cli_die(EXIT_CANNOT_START, "cannot make the listener's folder %s: %s", folder,
			g_strerror(errno));
	lock = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	/* In a shared folder someone else may hold the lock for ever, so we only wait a while. */
	for (int tries = 0; tries < 200 && flock(lock, LOCK_EX | LOCK_NB) < 0 && errno == EAGAIN;
	     tries++)
		g_usleep(10000);
	return lock;
}

void endpoint_unlock(int lock)
{
	flock(lock, LOCK_UN);
	close(lock);
}

int endpoint_listen(const char *path, int type)
{
	int fd = passing_listen(path, type | SOCK_NONBLOCK);
	struct stat status;

	if (fd != -EADDRINUSE)
		return fd;
	if (lstat(path, &status) == 0 && !S_ISSOCK(status.st_mode))
		return -ENOTSOCK;
	fd = passing_connect(path, type | SOCK_NONBLOCK);
	if (fd >= 0)
		close(fd);
	if (fd != -ECONNREFUSED && fd != -ENOENT)
		return fd == -EACCES ? fd : -EADDRINUSE;
	if (unlink(path) < 0 && errno != ENOENT)
		return -errno;
	return passing_listen(path, type | SOCK_NONBLOCK);
}

/* Both a listener and its callers name the process that last called listen() on it. */
bool endpoint_is_at(int listener, const char *path)
{
	auto_fd probe = listener < 0 ? -1 : passing_connect(path, SOCK_STREAM | SOCK_NONBLOCK);

	return probe == -EAGAIN || probe == -EMFILE ||
	       (probe >= 0 && passing_get_peer(probe).pid == passing_get_peer(listener).pid);
}

int endpoint_accept(int listener, int flags, struct ucred *peer)
{
	int fd = accept4(listener, NULL, NULL, flags | SOCK_CLOEXEC);

	if (fd < 0)
		return -errno;
	*peer = passing_get_peer(fd);
	if (peer->uid == geteuid())
		return fd;
	close(fd);
	return -EPERM;
}

const char *endpoint_explain(int error)
{
	if (error == EADDRINUSE)
		return "another daemon is listening there";
	return error == ENOTSOCK ? "a file that is not a socket is in the way" : g_strerror(error);
}

bool endpoint_can_write(const char *path)
{
	g_autofree char *folder = g_path_get_dirname(path);

	if (!g_file_test(path, G_FILE_TEST_IS_DIR))
		return access(path, W_OK) == 0 || (errno == ENOENT && access(folder, W_OK) == 0);
	errno = EISDIR;
	return false;
}

bool endpoint_write_pid(const char *path)
{
	int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_NONBLOCK | O_CLOEXEC, 0644);
	bool written = fd >= 0 && dprintf(fd, "%d\n", getpid()) > 0;

	if (fd >= 0)
		close(fd);
	return written;
}
