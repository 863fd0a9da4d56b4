/* UNIX sockets, and descriptors over them. */
#include "common/passing.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

enum { MOST_FDS = 16, CONNECT_SECONDS = 5 };

union control {
	struct cmsghdr header;
	char room[CMSG_SPACE(MOST_FDS * sizeof(int))];
};

/* A listener whose process is stopped keeps callers waiting once its backlog is full. */
static int connect_soon(int fd, const struct sockaddr_un *address, socklen_t length)
{
	struct timeval limit = { .tv_sec = CONNECT_SECONDS }, none = { 0 };

	setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof(limit));
	if (connect(fd, (const struct sockaddr *)address, length) < 0)
		return -1;
	return setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &none, sizeof(none));
}

static int open_socket(const char *path, int type, bool listening)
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
		result = connect_soon(fd, &address, length);
	if (result == 0)
		return fd;
	result = -errno;
	close(fd);
	return result;
}

int passing_connect(const char *path, int type)
{
	return open_socket(path, type, false);
}

int passing_listen(const char *path, int type)
{
	return open_socket(path, type, true);
}

struct ucred passing_get_peer(int socket)
{
	struct ucred peer = { .uid = (uid_t)-1 };

	getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){ sizeof(peer) });
	return peer;
}

int passing_send(int socket, const char *text, int fd)
{
	union control control = { .header = { .cmsg_len = CMSG_LEN(sizeof(fd)),
					      .cmsg_level = SOL_SOCKET,
					      .cmsg_type = SCM_RIGHTS } };
	struct iovec piece = { (void *)text, strlen(text) };
	struct msghdr message = { .msg_iov = &piece,
				  .msg_iovlen = 1,
				  .msg_control = &control,
				  .msg_controllen = fd < 0 ? 0 : CMSG_SPACE(sizeof(fd)) };

	memcpy(CMSG_DATA(&control.header), &fd, sizeof(fd));
	return TEMP_FAILURE_RETRY(sendmsg(socket, &message, MSG_NOSIGNAL)) < 0 ? -errno : 0;
}

ssize_t passing_receive(int socket, void *buffer, size_t size, GArray *fds, int flags)
{
	union control control;
	struct iovec piece = { buffer, size };
	struct msghdr message = { .msg_iov = &piece,
				  .msg_iovlen = 1,
				  .msg_control = &control,
				  .msg_controllen = sizeof(control) };
	ssize_t length = TEMP_FAILURE_RETRY(recvmsg(socket, &message, flags | MSG_CMSG_CLOEXEC));

	if (length < 0)
		return -errno;
	for (struct cmsghdr *header = CMSG_FIRSTHDR(&message); header;
	     header = CMSG_NXTHDR(&message, header))
		if (header->cmsg_level == SOL_SOCKET && header->cmsg_type == SCM_RIGHTS)
			g_array_append_vals(
				fds, CMSG_DATA(header),
				(guint)((header->cmsg_len - CMSG_LEN(0)) / sizeof(int)));
	return message.msg_flags & MSG_CTRUNC ? -EMFILE : length;
}

static void close_element(void *element)
{
	if (*(int *)element >= 0)
		close(*(int *)element);
}

GArray *passing_new_fds(void)
{
	GArray *fds = g_array_new(FALSE, FALSE, sizeof(int));

	g_array_set_clear_func(fds, close_element);
	return fds;
}

int passing_take_fd(GArray *fds)
{
	int fd = -1;

	if (fds->len) {
		fd = g_array_index(fds, int, 0);
		g_array_index(fds, int, 0) = -1;
	}
	g_array_set_size(fds, 0);
	return fd;
}
