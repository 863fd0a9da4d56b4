#pragma once

#include "bypass4netns.h"
#include "policy/address.h"

/* An address that is all zero is not known. */
struct b4ns_connection {
	enum b4ns_outcome outcome;
	const char *cause; /* may be NULL */
	int protocol;
	struct address local, peer;
	bool is_inbound;
	pid_t thread;
};

/* Counts a connection, unless it was kept, and tells the embedder. */
void event_connection(struct b4ns_container *container, const struct b4ns_connection *connection);
void event_report_switch(struct b4ns_container *container, const struct b4ns_socket *socket);
/* what is "a connection to" or the like; address may be NULL. */
void event_kept(struct b4ns_container *container, enum b4ns_reason reason, const char *what,
		const struct address *address);
void event_detached(struct b4ns_container *container);
