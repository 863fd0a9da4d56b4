/* The plain calls on a socket, with our address type. */
#include "sys/sock.h"

#include <glib.h>

#include "sys/fd.h"
#include "sys/kernel.h"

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

/* For a listener, the kernel puts the length of its queue and the backlog into these two fields. */
int sock_count_queued(int fd, unsigned int *backlog)
{
	struct tcp_info info = { 0 };

	getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){ sizeof(info) });
	if (info.tcpi_state != TCP_LISTEN)
		return -EINVAL;
	if (backlog)
		*backlog = info.tcpi_sacked;
	return (int)info.tcpi_unacked;
}

bool sock_is_connecting(int fd)
{
	int state = sock_get_state(fd);

	return state == TCP_SYN_SENT || state == TCP_SYN_RECV;
}

bool sock_get_local(int fd, struct address *address)
{
	struct raw_address raw = { .length = sizeof(raw.storage) };

	return getsockname(fd, &raw.any, &raw.length) == 0 &&
	       address_from_sockaddr(&raw.any, raw.length, address);
}

bool sock_get_peer_of_family(int fd, int family, struct address *address)
{
	struct raw_address raw = { 0 };

	/* This option wants the exact length. */
	raw.length = family == AF_INET ? sizeof(raw.in) : sizeof(raw.in6);
	return getsockopt(fd, SOL_SOCKET, SO_PEERNAME, &raw.storage, &raw.length) == 0 &&
	       address_from_sockaddr(&raw.any, raw.length, address);
}

bool sock_get_peer(int fd, struct address *address)
{
	return sock_get_peer_of_family(fd, sock_get_int(fd, SOL_SOCKET, SO_DOMAIN), address);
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

int64_t sock_get_timeout(int fd, int name)
{
	struct timeval timeout = { 0 };
	socklen_t length = sizeof(timeout);

	getsockopt(fd, SOL_SOCKET, name, &timeout, &length);
	return MIN(timeout.tv_sec, G_MAXINT32) * G_USEC_PER_SEC + timeout.tv_usec;
}
