/* The daemon's UNIX sockets: for its own user alone. */
#include "endpoint.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "common/cli.h"
#include "daemon.h"

int endpoint_lock(const char *path)
{
	g_autofree char *folder = g_path_get_dirname(path);
	int lock;

	if (g_mkdir_with_parents(folder, 0700) < 0)
		cli_die(EXIT_CANNOT_START, "cannot make the listener's folder %s: %s", folder,
			g_strerror(errno));
	lock = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	/* In a shared folder someone else may hold the lock for ever, so it is only worth a wait.
	 */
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

static int open_at(const char *path, int type, bool listening)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	int fd, result;

	if (g_strlcpy(address.sun_path, path, sizeof(address.sun_path)) >= sizeof(address.sun_path))
		return -ENAMETOOLONG;
	if (*path == '@')
		address.sun_path[0] = '\0';
	fd = socket(AF_UNIX, type | SOCK_CLOEXEC, 0);
	if (fd < 0)
		return -errno;
	socklen_t length = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + strlen(path));

	/* The file takes its mode from the socket. */
	if (listening)
		result = fchmod(fd, 0600) < 0 || bind(fd, (struct sockaddr *)&address, length) < 0 ?
				 -1 :
				 listen(fd, SOMAXCONN);
	else
		result = connect(fd, (struct sockaddr *)&address, length);
	if (result == 0)
		return fd;
	result = -errno;
	close(fd);
	return result;
}

int endpoint_connect(const char *path, int type)
{
	return open_at(path, type, false);
}

int endpoint_listen(const char *path, int type)
{
	int fd = open_at(path, type | SOCK_NONBLOCK, true);
	struct stat status;

	if (fd != -EADDRINUSE)
		return fd;
	if (lstat(path, &status) == 0 && !S_ISSOCK(status.st_mode))
		return -ENOTSOCK;
	fd = endpoint_connect(path, type | SOCK_NONBLOCK);
	if (fd >= 0)
		close(fd);
	if (fd != -ECONNREFUSED && fd != -ENOENT)
		return fd == -EACCES ? fd : -EADDRINUSE;
	if (unlink(path) < 0 && errno != ENOENT)
		return -errno;
	return open_at(path, type | SOCK_NONBLOCK, true);
}

int endpoint_accept(int listener, int flags, struct ucred *peer)
{
	int fd = accept4(listener, NULL, NULL, flags | SOCK_CLOEXEC);
	socklen_t length = sizeof(*peer);

	*peer = (struct ucred){ .uid = (uid_t)-1 };
	if (fd < 0)
		return -errno;
	getsockopt(fd, SOL_SOCKET, SO_PEERCRED, peer, &length);
	if (peer->uid == geteuid())
		return fd;
	close(fd);
	return -EPERM;
}
