/* The addresses that a switched socket would have had in the container. */
#include "switch/names.h"

#include "network/network.h"
#include "ports/clients.h"
#include "ports/publish.h"
#include "ports/relay.h"
#include "sockets/callers.h"
#include "sockets/records.h"
#include "sockets/seal.h"
#include "sys/kernel.h"

bool names_of_accepted(struct b4ns_container *container, int fd, struct address *peer,
		       struct address *local)
{
	int family = ip_family(&peer->ip);
	struct caller caller;

	if (callers_find(container->context->callers, fd, peer, &caller) &&
	    ip_family(&caller.name.ip) == family) {
		*peer = caller.name;
		*local = caller.dialled;
		return true;
	}
	peer->ip = publish_name_client(container, &peer->ip);
	return false;
}

void names_remember(struct b4ns_container *container, int fd, const struct address *peer,
		    const struct address *local)
{
	struct record *record = records_ensure(container->records, fd, sock_get_u64(fd, SO_COOKIE));

	if (!record)
		return;
	record->flags = RECORD_ACCEPTED | RECORD_LOCAL | RECORD_PEER;
	record->peer = *peer;
	record->local = *local;
}

bool names_of_relayed(struct b4ns_container *container, int fd, struct address *peer)
{
	int family = ip_family(&peer->ip);
	struct record *record;

	if (!clients_find(container->relays->clients, fd, peer))
		return false;
	/* An IPv4 socket cannot name an IPv6 client, who then passes for a client on the host. */
	if (ip_family(&peer->ip) != family && sock_get_int(fd, SOL_SOCKET, SO_DOMAIN) == AF_INET) {
		struct in6_addr host = ip_loopback(family);

		peer->ip = publish_name_client(container, &host);
	}
	record = records_ensure(container->records, fd, sock_get_u64(fd, SO_COOKIE));
	if (record) {
		record->flags |= RECORD_PEER | RECORD_ACCEPTED;
		record->peer = *peer;
	}
	return true;
}

/* For a host socket without a record, as one from an accept that was not trapped. */
static bool name_accepted(struct b4ns_container *container, const struct sock *sock,
			  struct address *local, struct address *peer)
{
	uint16_t port = sock_is_udp(sock) ? 0 : publish_container_port(container, &sock->local);

	*local = (struct address){ sock->local.ip, port };
	/* Without an address, it has been disconnected. */
	if (!port || ip_is_any(&local->ip))
		return port != 0;
	*local = publish_arrival(container, port, ip_family(&local->ip));
	if (sock_peer(sock, peer) && names_of_accepted(container, sock->fd, peer, local))
		names_remember(container, sock->fd, peer, local);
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
	/* Any other is the engine's gift, as with socket activation. */
	if (!seal_is_on(container->context->seal, sock->fd) &&
	    !(container->state->has_pinned && sock_get_int(sock->fd, SOL_SOCKET, SO_BINDTOIFINDEX)))
		return false;
	*name = (struct address){ source_for(container, sock, &sock->local.ip), sock->local.port };
	return true;
}

bool names_local(struct b4ns_container *container, const struct sock *sock, struct address *name,
		 enum b4ns_socket_kind *kind)
{
	const struct record *record = records_find(container->records, sock->cookie);
	uint32_t flags = record ? record->flags : 0;
	struct address peer;

	*kind = flags & RECORD_LISTENER ? B4NS_SOCKET_LISTENER :
		flags & RECORD_ACCEPTED ? B4NS_SOCKET_ACCEPTED :
					  B4NS_SOCKET_OUTBOUND;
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
	if (!name_accepted(container, sock, name, &peer))
		return name_outbound(container, sock, name);
	*kind = B4NS_SOCKET_ACCEPTED;
	return true;
}

bool names_peer(struct b4ns_container *container, const struct sock *sock, struct address *name)
{
	const struct record *record = records_find(container->records, sock->cookie);
	struct raw_address real = { .length = sizeof(real.storage) };
	struct address local;

	if (!record && sock->side == SIDE_CONTAINER && container->state->has_relayed)
		return sock_is_tcp(sock) && getpeername(sock->fd, &real.any, &real.length) == 0 &&
		       address_from_sockaddr(&real.any, real.length, name) &&
		       names_of_relayed(container, sock->fd, name);
	if (record ? !(record->flags & RECORD_PEER) : sock->side != SIDE_HOST)
		return false;
	/* A redirect's caller has been told that it is connected, even if loopback is slow. */
	if (getpeername(sock->fd, &real.any, &real.length) < 0 &&
	    !(record && (record->flags & RECORD_SUPPLIED) &&
	      sock_get_state(sock->fd) == TCP_SYN_SENT))
		return false;
	if (!record)
		return name_accepted(container, sock, &local, name);
	*name = record->peer;
	return true;
}
