/* Asks the kernel what a program's socket is, and of which network namespace. */
#include "sockets/inspect.h"

#include "model/container.h"
#include "network/network.h"
#include "sys/fd.h"
#include "sys/kernel.h"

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

bool sock_peer(const struct sock *sock, struct address *address)
{
	return sock_get_peer_of_family(sock->fd, sock->family, address);
}

bool sock_get_binding(const struct sock *sock, struct binding *binding)
{
	binding->v6only =
		sock->family == AF_INET6 && sock_get_int(sock->fd, IPPROTO_IPV6, IPV6_V6ONLY);
	binding->udp = sock_is_udp(sock);
	return sock_get_local(sock->fd, &binding->address);
}
