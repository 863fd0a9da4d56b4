#pragma once

#include "model/container.h"
#include "sockets/inspect.h"

/* A TCP listener of the program's, or a UDP socket on a port of its choice. We do not hold it. */
struct listener {
	struct b4ns_container *container;
	uint64_t cookie;
	int family;
	struct binding inside;
	bool switched;
	struct binding host; /* if it is switched */
	bool withdrawn;	     /* that port is no longer published */
	bool listening;
	bool in_group; /* in an SO_REUSEPORT group on the host, now */
	bool has_left; /* that group for good, as UDP does when it connects */
	struct close_watch *close_watch;
	struct forwarder *inner, *diverter;
	GPtrArray *host_listeners; /* struct forwarder */
};

typedef void (*port_fn)(struct b4ns_container *container, uint16_t container_port);
/* Is offered each client of a host listener of ours. Returns false if that is to be relayed. */
typedef bool (*client_fn)(const struct listener *listener, int *client, const struct address *host,
			  const struct address *name);

struct listeners {
	struct b4ns_container *container;
	int alive_set;
	GHashTable *by_port; /* -> GPtrArray of struct listener, never empty */
	guint count, until_sweep;
	bool has_withdrawn; /* a switched listener has lost its port */
	int closed_event;   /* an eventfd */
	struct watch *closed_watch, *shutdown_watch;
	struct timer *poll;	 /* while a close would go unreported */
	struct sources *sources; /* once a UDP listener needs them */
	port_fn changed;
	client_fn offer;
	/* listeners_refresh(), for the forwarders, which it opens and closes itself. */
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
