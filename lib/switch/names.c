/* The addresses that a switched socket would have had in the container. */
#include "switch/names.h"

#include "network/network.h"
#include "ports/clients.h"
#include "ports/publish.h"
#include "ports/queue.h"
#include "ports/relay.h"
#include "sockets/records.h"
#include "sockets/seal.h"
#include "sys/diag.h"
#include "sys/kernel.h"

/* A port may have passed to a stranger, so the kernel is asked which socket is at the other end. */
void names_of_accepted(struct b4ns_container *container, int fd, struct address *peer,
		       struct address *local)
{
	const struct record *caller = NULL;
	struct address real = { 0 };

	if (sock_get_local(fd, &real) &&
	    (ip_is_loopback(&real.ip) || ip_equal(&real.ip, &peer->ip)))
		caller = records_find(container->records,
				      diag_find(container->context->diag, peer, &real));
	if (caller && (caller->flags & RECORD_INSIDE) &&
	    ip_family(&caller->local.ip) == ip_family(&peer->ip)) {
		*local = caller->peer;
		peer->ip = caller->local.ip;
		peer->port = caller->local.port ? caller->local.port : peer->port;
	} else {
		peer->ip = publish_name_client(container, &peer->ip);
	}
	records_name_client(container->records, fd, sock_get_u64(fd, SO_COOKIE), peer, local);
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

/* For a host socket without a record, which a listener on the host may have accepted. */
static bool name_accepted(struct b4ns_container *container, const struct sock *sock,
			  struct address *local, struct address *peer)
{
	uint16_t port = sock_is_udp(sock) ? 0 : publish_container_port(container, &sock->local);

	*local = (struct address){ sock->local.ip, port };
	/* Without an address, it has been disconnected. */
	if (!port || ip_is_any(&local->ip) || !sock_peer(sock, peer))
		return port != 0;
	if (container->state->names_callers || !ip_is_loopback(&peer->ip))
		*local = publish_arrival(container, port, ip_family(&local->ip));
	if (container->state->names_callers)
		names_of_accepted(container, sock->fd, peer, local);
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

	if (!record && sock->side == SIDE_CONTAINER && container->state->has_relayed) {
		if (!sock_is_tcp(sock) || getpeername(sock->fd, &real.any, &real.length) < 0 ||
		    !address_from_sockaddr(&real.any, real.length, name))
			return false;
		queue_note_accepted(container->queue, sock->local.port, name);
		return names_of_relayed(container, sock->fd, name);
	}
	if (record ? !(record->flags & RECORD_PEER) : sock->side != SIDE_HOST)
		return false;
	/* A redirect's caller has been told that it is connected, even if loopback is slow. */
	if (getpeername(sock->fd, &real.any, &real.length) < 0 &&
	    !(record && (record->flags & RECORD_SUPPLIED) &&
	      sock_get_state(sock->fd) == TCP_SYN_SENT))
		return false;
	if (!record)
		return container->state->names_callers &&
		       name_accepted(container, sock, &local, name);
	*name = record->peer;
	return true;
}
