#pragma once

#include <glib.h>

#include "bypass4netns.h"
#include "policy/mapping.h"
#include "sys/sock.h"

enum side {
	SIDE_OTHER, /* neither TCP nor UDP */
	SIDE_CONTAINER,
	SIDE_HOST,
	SIDE_ELSEWHERE, /* a nested namespace, or a sibling's */
};

/* Our reference to a program's socket. It must not outlast the call, or close would not end it. */
struct sock {
	int fd;
	int family, type, protocol;
	enum side side;
	uint64_t cookie;
	struct address local; /* of an internet socket, when we took it */
};

#define SOCK_INIT        \
	{                \
		.fd = -1 \
	}

/* Takes fd, which may be a negative errno to pass on, in place of what sock held. */
int sock_adopt(struct sock *sock, const struct b4ns_container *container, int fd);
/* The same for a new socket like the one held, but of the other side. */
void sock_replace(struct sock *sock, int fd, uint64_t cookie);
void sock_clear(struct sock *sock);

typedef struct sock sock_t;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(sock_t, sock_clear)

static inline bool sock_is_tcp(const struct sock *sock)
{
	return sock->side != SIDE_OTHER && sock->type == SOCK_STREAM;
}

static inline bool sock_is_udp(const struct sock *sock)
{
	return sock->protocol == IPPROTO_UDP && sock->type == SOCK_DGRAM;
}

/* As sock_get_peer(), in one call. */
bool sock_peer(const struct sock *sock, struct address *address);
bool sock_get_binding(const struct sock *sock, struct binding *binding);
