#pragma once

#include "model/container.h"
#include "sockets/inspect.h"

/* A TCP listener of the program's, or a UDP socket on a port of its choice. We do not hold it. */
struct listener {
	struct b4ns_container *container;
	uint64_t cookie;
	int family;
	struct binding inside;
	struct binding host; /* if it is switched or published */
	bool listening;
	struct close_watch *close_watch;

	/* For one that is in the container. */
	bool is_published;	 /* a forwarder on the host leads to it */
	bool takes_clients;	 /* it may be given some, so its accept is ours to answer */
	bool has_accepted;	 /* as far as we have seen */
	enum b4ns_reason reason; /* why its clients are relayed, if we have found out */
	guint64 plain_through; /* the last client for which it is known to have no option to pass on
				*/
	unsigned int backlog;
	int defer_seconds;   /* TCP_DEFER_ACCEPT */
	struct label *label; /* its SELinux context, or NULL */

	/* For one that has been put on the host. */
	bool switched;
	bool withdrawn; /* its port is no longer published */
	bool in_group;	/* in an SO_REUSEPORT group on the host, now */
	bool has_left;	/* that group for good, as UDP does when it connects */
	struct forwarder *inner, *diverter;
};

struct listeners {
	struct b4ns_container *container;
	int alive_set;
	GHashTable *by_port;	/* -> GPtrArray of struct listener, never empty */
	GHashTable *forwarders; /* on the host: container port -> GPtrArray of struct forwarder */
	guint count, until_sweep;
	guint stops;	    /* how often one has stopped listening */
	int accept_flags;   /* SOCK_NONBLOCK, if the last accept asked for that */
	bool has_refused;   /* a client, and said so */
	bool has_withdrawn; /* a switched listener has lost its port */
	int closed_event;   /* an eventfd */
	struct watch *closed_watch, *shutdown_watch;
	struct timer *poll;	 /* while a close would go unreported */
	struct sources *sources; /* once a UDP listener needs them */
	/* listeners_refresh(), for the modules that it includes. */
	const GPtrArray *(*refresh)(struct b4ns_container *container, uint16_t port);
};

struct listener *listeners_find(const struct b4ns_container *container, uint64_t cookie);
/* All of them, by port. */
GPtrArray *listeners_list(const struct b4ns_container *container);
/* The container port of a withdrawn TCP listener that takes this host address, or 0. */
uint16_t listeners_find_withdrawn(const struct b4ns_container *container,
				  const struct address *host);
/* Another listener that shares this one's SO_REUSEPORT group on the host, or NULL. */
struct listener *listener_find_partner(const struct listener *listener);
bool listener_shares_group(const struct listener *listener, const struct listener *other);
/* Those on a container port, or NULL. */
const GPtrArray *listeners_on(const struct b4ns_container *container, uint16_t port);
/* One that listens, and would take a connection or datagram to this address; or NULL. */
struct listener *listeners_find_taking(const struct b4ns_container *container,
				       const struct address *address, bool udp);
/* The TCP listener on a port if there is exactly one, or else NULL. */
struct listener *listeners_find_sole(const struct b4ns_container *container, uint16_t port);
/* How many connections fit into the queues of the TCP listeners on a port. */
unsigned int listeners_get_room(const struct b4ns_container *container, uint16_t port);
/* How many wait in the queue of the listener, which is fd; -EINVAL if it does not listen. */
int listener_count_queued(struct listener *listener, int fd);
