/*
 * A switched connection does not pass the container's link or firewall, so it would outlive a kill
 * switch. It can be neither paused nor moved back into the container, so it is reset.
 */
#include "switch/disconnect.h"

#include "model/config.h"
#include "network/network.h"
#include "sockets/records.h"
#include "switch/describe.h"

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
		flow.peer = record->server;
	return !network_carries(container->network, &flow,
				socket.kind == B4NS_SOCKET_OUTBOUND ||
					config_choice(container->config, CHOICE_ACCEPT_TRAPS));
}

static bool end_if_cut_off(struct b4ns_container *container, int fd)
{
	g_auto(sock_t) sock = SOCK_INIT;

	if (sock_adopt(&sock, container, fd) < 0 || !is_cut_off(container, &sock))
		return false;
	/* Some kernels refuse to disconnect a socket that a thread is waiting on. */
	if (sock_is_udp(&sock))
		shutdown(sock.fd, SHUT_WR);
	else if (sock_disconnect(sock.fd) < 0)
		shutdown(sock.fd, SHUT_RDWR);
	return true;
}

void disconnect_cut_off(struct b4ns_container *container)
{
	network_sweep(container->network, end_if_cut_off);
}
