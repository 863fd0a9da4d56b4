#pragma once

#include "bypass4netns.h"
#include "sockets/inspect.h"

enum { NAME_COUNT = B4NS_NAME_REAL_PEER + 1 };

struct b4ns_socket {
	enum b4ns_socket_kind kind;
	uint64_t cookie;
	int fd, protocol; /* fd is borrowed */
	bool has[NAME_COUNT];
	struct address names[NAME_COUNT];
};

/* Returns whether the socket is a switched one. */
bool socket_describe(struct b4ns_container *container, const struct sock *sock,
		     struct b4ns_socket *socket);

/* Counts, logs and reports a switch. */
void event_switched(struct b4ns_container *container, const struct sock *sock,
		    enum b4ns_counter counter);
