/* Asking the kernel what a socket is, and the plain calls on one. */
#include "switch/sock.h"

#include "container.h"
#include "context.h"
#include "fd.h"
#include "kernel.h"
#include "network/network.h"

int sock_adopt(struct sock *sock, const struct b4ns_container *container, int fd)
{
	socklen_t length = sizeof(sock->cookie);
	struct raw_address name = { .length = sizeof(name.storage) };
	uint64_t namespace;
	bool internet, tcp;

	sock_clear(sock);
	if (fd < 0)
		return fd;
	*sock = (struct sock){ .fd = fd };
	if (getsockopt(fd, SOL_SOCKET, SO_COOKIE, &sock->cookie, &length) < 0)
		return -errno;
	internet = getsockname(fd, &name.any, &name.length) == 0 &&
		   address_from_sockaddr(&name.any, name.length, &sock->local);
	sock->family = name.any.sa_family;
	sock->protocol = internet ? sock_get_int(fd, SOL_SOCKET, SO_PROTOCOL) : 0;
	tcp = sock->protocol == IPPROTO_TCP || sock->protocol == IPPROTO_MPTCP;
	/*
	 * Each call counts here. A raw socket for TCP has the protocol's number for a port, unless
	 * it has been disconnected; option replay finds that one out.
	 */
	sock->type = tcp && sock->local.port != sock->protocol ?
			     SOCK_STREAM :
			     sock_get_int(fd, SOL_SOCKET, SO_TYPE);
	if (!internet || (sock->type != SOCK_STREAM && !sock_is_udp(sock)))
		return 0;

	namespace = sock_get_u64(fd, SO_NETNS_COOKIE);
	/* On some kernels TCP_ULP turns a TCP socket into an SMC one, which connects just as well.
	 */
	if (!tcp && !sock_is_udp(sock))
		return namespace == container->context->netns_cookie ? -EPERM : 0;
	if (namespace == container->context->netns_cookie)
		sock->side = SIDE_HOST;
	else if (namespace == network_get_cookie(container->network))
		sock->side = SIDE_CONTAINER;
	else
		sock->side = SIDE_ELSEWHERE;
	return 0;
}

void sock_replace(struct sock *sock, int fd, uint64_t cookie)
{
	sock_clear(sock);
	sock->fd = fd;
	sock->cookie = cookie;
	sock->local = (struct address){ ip_any(sock->family), 0 };
	sock->side = sock->side == SIDE_HOST ? SIDE_CONTAINER : SIDE_HOST;
}

void sock_clear(struct sock *sock)
{
	fd_clear(&sock->fd);
}

int sock_make(int family, int protocol)
{
	int type = protocol == IPPROTO_UDP ? SOCK_DGRAM : SOCK_STREAM;

	return or_errno(socket(family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, protocol));
}

int sock_get_int(int fd, int level, int name)
{
	int value = 0;
	socklen_t length = sizeof(value);

	getsockopt(fd, level, name, &value, &length);
	return value;
}

uint64_t sock_get_u64(int fd, int name)
{
	uint64_t value = 0;
	socklen_t length = sizeof(value);

	getsockopt(fd, SOL_SOCKET, name, &value, &length);
	return value;
}

int sock_set_int(int fd, int level, int name, int value)
{
	return or_errno(setsockopt(fd, level, name, &value, sizeof(value)));
}

int sock_get_state(int fd)
{
	uint8_t state = TCP_CLOSE; /* the first field of struct tcp_info */
	socklen_t length = sizeof(state);

	getsockopt(fd, IPPROTO_TCP, TCP_INFO, &state, &length);
	return state;
}

bool sock_get_local(int fd, struct address *address)
{
	struct raw_address raw = { .length = sizeof(raw.storage) };

	return getsockname(fd, &raw.any, &raw.length) == 0 &&
	       address_from_sockaddr(&raw.any, raw.length, address);
}

static bool get_peer(int fd, int family, struct address *address)
{
	struct raw_address raw = { 0 };

	/* This option wants the exact length. */
	raw.length = family == AF_INET ? sizeof(raw.in) : sizeof(raw.in6);
	return getsockopt(fd, SOL_SOCKET, SO_PEERNAME, &raw.storage, &raw.length) == 0 &&
	       address_from_sockaddr(&raw.any, raw.length, address);
}

bool sock_get_peer(int fd, struct address *address)
{
	return get_peer(fd, sock_get_int(fd, SOL_SOCKET, SO_DOMAIN), address);
}

bool sock_peer(const struct sock *sock, struct address *address)
{
	return get_peer(sock->fd, sock->family, address);
}

bool sock_get_binding(const struct sock *sock, struct binding *binding)
{
	binding->v6only =
		sock->family == AF_INET6 && sock_get_int(sock->fd, IPPROTO_IPV6, IPV6_V6ONLY);
	binding->udp = sock_is_udp(sock);
	return sock_get_local(sock->fd, &binding->address);
}

bool sock_is_dissolved(int fd)
{
	struct address peer;

	return sock_get_state(fd) == TCP_CLOSE && !sock_get_peer(fd, &peer);
}

int sock_bind(int fd, int family, const struct address *address)
{
	struct raw_address raw = address_to_raw(address, family);

	return or_errno(bind(fd, &raw.any, raw.length));
}

int sock_bind_ip(int fd, int family, const struct in6_addr *ip)
{
	int before = sock_get_int(fd, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT), result;

	sock_set_int(fd, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, 1);
	result = sock_bind(fd, family, &(struct address){ *ip, 0 });
	sock_set_int(fd, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, before);
	return result;
}

int sock_connect(int fd, int family, const struct address *address)
{
	struct raw_address raw = address_to_raw(address, family);

	return or_errno(connect(fd, &raw.any, raw.length));
}

int sock_disconnect(int fd)
{
	struct sockaddr nowhere = { .sa_family = AF_UNSPEC };

	return or_errno(connect(fd, &nowhere, sizeof(nowhere)));
}
