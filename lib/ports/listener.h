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
	struct forwarder *inner;
	GPtrArray *host_listeners; /* struct forwarder */
};

typedef void (*port_fn)(struct b4ns_container *container, uint16_t container_port);

struct listeners {
	struct b4ns_container *container;
	int alive_set;
	GHashTable *by_port; /* -> GPtrArray of struct listener, never empty */
	guint count, until_sweep;
	bool has_withdrawn; /* a switched listener has lost its port */
	port_fn changed;
};

/* changed is called when the listeners on a port may have. Returns NULL and sets errno on failure.
 */
struct listeners *listeners_new(struct b4ns_container *container, port_fn changed);
void listeners_free(struct listeners *listeners);
/* Rebuilds the listeners and their doors from the records. */
void listeners_resume(struct b4ns_container *container);

/* With host, fresh is the socket that will replace the program's. NULL at the limit. */
struct listener *listener_new(struct b4ns_container *container, const struct sock *program,
			      const struct binding *inside, int fresh, const struct binding *host);
/* Puts it to work. A switched one takes *inner, the program's own socket. */
void listener_open(struct listener *listener, int *inner);
void listener_drop(struct listener *listener);
/* For a second listen. Fails as that would have in the container. */
int listener_listen_again(struct listener *listener);
bool listener_is_on(const struct listener *listener, const struct sock *sock);
/* Binds a new container socket as the program had bound its own. */
int listener_bind_inside(const struct record *record, int fd);

struct listener *listeners_find(const struct b4ns_container *container, uint64_t cookie);
/* All of them, by port. */
GPtrArray *listeners_list(const struct b4ns_container *container);
/* The container port of a withdrawn TCP listener that takes this host address, or 0. */
uint16_t listeners_find_withdrawn(const struct b4ns_container *container,
				  const struct address *host);
/* Those on a container port, or NULL. */
const GPtrArray *listeners_on(const struct b4ns_container *container, uint16_t port);
/* The same, after catching up with close and shutdown there. */
const GPtrArray *listeners_refresh(struct b4ns_container *container, uint16_t port);
/* Opens and closes host_listeners to match the config and the network. */
void listeners_reconcile(struct b4ns_container *container);
