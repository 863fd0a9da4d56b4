/* Socket tracking. The kernel is the table: a listing walks the processes' descriptors. */
#include <linux/tcp.h>

#include "api/life.h"
#include "sockets/search.h"
#include "switch/describe.h"
#include "sys/callback.h"
#include "sys/fd.h"
#include "sys/task.h"

struct listing {
	struct b4ns_container *container;
	GHashTable *seen; /* inodes */
	b4ns_socket_fn visit;
	void *data;
	int count;
};

/*
 * The container's calls wait for no more than this one socket. It is taken only once we have the
 * lock, since the program's close has no effect while we hold it.
 */
static int describe(struct b4ns_container *container, pid_t pid, int fd, struct sock *sock,
		    struct b4ns_socket *socket)
{
	auto_unlock lock = NULL;
	int result = life_enter(container, &lock);

	if (result == 0)
		result = sock_adopt(sock, container, process_take_fd(pid, fd));
	if (result == 0 && !socket_describe(container, sock, socket))
		result = -ENOENT;
	if (result < 0)
		sock_clear(sock);
	return result;
}

int b4ns_container_lookup_socket(struct b4ns_container *container, pid_t pid, int fd,
				 b4ns_socket_fn visit, void *data)
{
	g_auto(sock_t) sock = SOCK_INIT;
	struct b4ns_socket socket;
	int result = pid > 0 ? describe(container, pid, fd, &sock, &socket) : -ESRCH;

	if (result == 0 && visit)
		CALL_BACK(visit(&socket, data));
	return result;
}

static bool list_socket(pid_t pid, int fd, uint64_t inode, void *data)
{
	struct listing *listing = data;

	if (g_hash_table_add(listing->seen, GSIZE_TO_POINTER(inode)) &&
	    b4ns_container_lookup_socket(listing->container, pid, fd, listing->visit,
					 listing->data) == 0)
		listing->count++;
	return true;
}

int b4ns_container_list_sockets(struct b4ns_container *container, b4ns_socket_fn visit, void *data)
{
	g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
	struct listing listing = { container, seen, visit, data };
	int result = 0;

	if (b4ns_container_is_attached(container))
		result =
			sockets_foreach(container, 0, &(size_t){ SIZE_MAX }, list_socket, &listing);
	return result < 0 ? result : listing.count;
}

enum b4ns_socket_kind b4ns_socket_get_kind(const struct b4ns_socket *socket)
{
	return socket->kind;
}

uint64_t b4ns_socket_get_cookie(const struct b4ns_socket *socket)
{
	return socket->cookie;
}

socklen_t b4ns_socket_get_name(const struct b4ns_socket *socket, enum b4ns_name name,
			       struct sockaddr_storage *address)
{
	if ((size_t)name >= NAME_COUNT || !socket->has[name])
		return 0;
	return address_export(&socket->names[name], address);
}

int b4ns_socket_get_protocol(const struct b4ns_socket *socket)
{
	return socket->protocol;
}

bool b4ns_socket_get_bytes(const struct b4ns_socket *socket, uint64_t *sent, uint64_t *received)
{
	struct tcp_info info = { 0 };
	socklen_t length = sizeof(info);

	if (socket->kind == B4NS_SOCKET_LISTENER ||
	    getsockopt(socket->fd, IPPROTO_TCP, TCP_INFO, &info, &length) < 0)
		return false;
	/* The kernel counts a client's SYN as a byte. */
	*sent = info.tcpi_bytes_acked -
		(socket->kind == B4NS_SOCKET_OUTBOUND && info.tcpi_bytes_acked);
	*received = info.tcpi_bytes_received;
	return true;
}
