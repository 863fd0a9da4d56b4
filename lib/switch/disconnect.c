/*
 * A switched connection does not pass the container's link or firewall, so it would outlive a kill
 * switch. It can be neither paused nor moved back into the container, so it is reset.
 */
#include "switch/disconnect.h"

#include "model/config.h"
#include "model/event.h"
#include "network/network.h"
#include "sockets/records.h"
#include "switch/describe.h"
#include "sys/task.h"

struct search {
	struct b4ns_container *container;
	GHashTable *seen; /* inodes */
	pid_t pid;
	unsigned int ended;
};

static bool is_cut_off(struct b4ns_container *container, const struct sock *sock)
{
	const struct record *record = records_find(container->records, sock->cookie);
	struct b4ns_socket socket;
	struct tuple flow;

	/* What the embedder supplied never stood for the container's network. */
	if (sock->side != SIDE_HOST || (record && (record->flags & RECORD_SUPPLIED)) ||
	    !socket_describe(container, sock, &socket) || socket.kind == B4NS_SOCKET_LISTENER ||
	    !socket.has[B4NS_NAME_VIRTUAL_PEER])
		return false;
	flow = (struct tuple){ socket.names[B4NS_NAME_VIRTUAL_PEER],
			       socket.names[B4NS_NAME_VIRTUAL_LOCAL], sock_is_udp(sock) };
	if (record && (record->flags & RECORD_TRANSLATED))
		flow.peer = record->host;
	return !network_carries(container->network, &flow,
				socket.kind == B4NS_SOCKET_OUTBOUND ||
					config_choice(container->config, CHOICE_ACCEPT_TRAPS));
}

static bool visit_descriptor(int fd, const struct fdinfo *info, void *data)
{
	struct search *search = data;
	g_auto(sock_t) sock = SOCK_INIT;

	if (!info->is_socket || !g_hash_table_add(search->seen, GSIZE_TO_POINTER(info->inode)) ||
	    sock_adopt(&sock, search->container, process_take_fd(search->pid, fd)) < 0 ||
	    !is_cut_off(search->container, &sock))
		return true;
	/* Some kernels refuse to disconnect a socket that a thread is waiting on. */
	if (sock_is_udp(&sock))
		shutdown(sock.fd, SHUT_WR);
	else if (sock_disconnect(sock.fd) < 0)
		shutdown(sock.fd, SHUT_RDWR);
	search->ended++;
	return true;
}

static bool visit_process(pid_t pid, void *data)
{
	struct search *search = data;
	size_t budget = MAX_SCANNED;

	search->pid = pid;
	procfs_foreach_fd(pid, &budget, visit_descriptor, search);
	return true;
}

void disconnect_cut_off(struct b4ns_container *container)
{
	g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
	struct search search = { container, seen };

	network_foreach_process(container->network, visit_process, &search);
	if (search.ended)
		container_log(
			container, B4NS_LOG_INFO,
			"ended %u switched connections that its network no longer lets through",
			search.ended);
}
