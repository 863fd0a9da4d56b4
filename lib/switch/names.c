/* The addresses that a switched socket would have had in the container. */
#include "switch/names.h"

#include "kernel.h"
#include "network/network.h"
#include "peers/peer.h"
#include "peers/publish.h"
#include "switch/records.h"

static bool name_accepted(struct b4ns_container *container, const struct sock *sock,
			  struct address *name)
{
	uint16_t port = publish_container_port(container, name);
	const struct record *caller;
	struct address peer;

	if (!port || sock_is_udp(sock))
		return false;
	/* It has been disconnected. */
	if (ip_is_any(&name->ip)) {
		name->port = port;
		return true;
	}
	caller =
		sock_peer(sock, &peer) ? records_find_by_port(container->records, peer.port) : NULL;
	if (caller && (caller->flags & RECORD_INSIDE) && ip_equal(&caller->host.ip, &peer.ip) &&
	    caller->peer.port == port)
		*name = caller->peer;
	else
		*name = publish_arrival(container, port, ip_family(&name->ip));
	return true;
}

/* The address that the container would send from, to the socket's peer. */
static struct in6_addr source_for(struct b4ns_container *container, const struct sock *sock,
				  const struct in6_addr *real)
{
	struct route route = { 0 };
	struct address peer;

	if (ip_is_any(real) || ip_is_loopback(real))
		return *real;
	if (sock_peer(sock, &peer))
		route = network_route(container->network, &peer.ip);
	return route.kind && route.ifindex == container->state->uplink.ifindex ?
		       route.source :
		       network_own_address(container->network, ip_family(real));
}

static bool name_outbound(struct b4ns_container *container, const struct sock *sock,
			  struct address *name)
{
	if (!sock_get_int(sock->fd, SOL_SOCKET, SO_BINDTOIFINDEX))
		return false;
	name->ip = source_for(container, sock, &name->ip);
	return true;
}

bool names_local(struct b4ns_container *container, const struct sock *sock, struct address *name,
		 enum b4ns_socket_kind *kind)
{
	const struct record *record = records_find(container->records, sock->cookie);
	uint32_t flags = record ? record->flags : 0;

	*kind = flags & RECORD_LISTENER ? B4NS_SOCKET_LISTENER : B4NS_SOCKET_OUTBOUND;
	if (flags & (RECORD_SWITCHED | RECORD_SUPPLIED)) {
		*name = record->local;
		if ((flags & RECORD_UDP) && ip_is_any(&name->ip) && !sock_is_dissolved(sock->fd))
			name->ip = source_for(container, sock, &sock->local.ip);
		return true;
	}
	if (sock->side != SIDE_HOST || network_is_host(container->network))
		return false;
	*name = sock->local;
	if (flags & RECORD_LOCAL) {
		/* A source address that the kernel chose goes when the connection does. */
		if (sock_is_udp(sock) && !(flags & RECORD_BOUND))
			name->ip = source_for(container, sock, &name->ip);
		else if ((flags & RECORD_BOUND) || !sock_is_dissolved(sock->fd))
			name->ip = record->local.ip;
		else
			name->ip = ip_any(sock->family);
		name->port = record->local.port ? record->local.port : name->port;
		return true;
	}
	if (!name_accepted(container, sock, name))
		return name_outbound(container, sock, name);
	*kind = B4NS_SOCKET_ACCEPTED;
	return true;
}

bool names_peer(const struct b4ns_container *container, const struct sock *sock,
		struct address *name)
{
	const struct record *record = records_find(container->records, sock->cookie);
	struct raw_address real = { .length = sizeof(real.storage) };

	if (record ? !(record->flags & RECORD_PEER) : sock->side != SIDE_HOST)
		return false;
	/* A redirect's caller has been told that it is connected, even if loopback is slow. */
	if (getpeername(sock->fd, &real.any, &real.length) < 0 &&
	    !(record && (record->flags & RECORD_SUPPLIED) &&
	      sock_get_state(sock->fd) == TCP_SYN_SENT))
		return false;
	if (!record)
		return peer_name_caller(container, sock->fd, name);
	*name = record->peer;
	return true;
}
