#pragma once

#include "bypass4netns.h"
#include "model/verdict.h"
#include "notify/call.h"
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

/* These count, log and report a switch. verdict may be NULL if the socket has a record. */
void event_listening(const struct call *call);
void event_connected(const struct call *call, const struct b4ns_verdict *verdict);
/* Has the connections that an earlier supervisor switched counted and listed again. */
void connections_resume(struct b4ns_container *container);
