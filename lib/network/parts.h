/* What the files behind network.h share. */
#pragma once

#include "network/network.h"

enum { SPARES_AT_ONCE = 8 };

/* Sockets of one kind, made by one helper. */
struct spare {
	int family, protocol;
	int count;
	int fds[SPARES_AT_ONCE];
};

struct network {
	struct b4ns_container *container;
	container_fn changed;

	/* identity.c */
	int anchor; /* net/dev, held open so that its inode cannot pass to another namespace */
	_Atomic ino_t inode;
	bool is_host;

	/* network.c */
	int namespace;
	uint64_t cookie;
	struct routes *routes;
	struct firewall *firewall;
	struct diag *diag;
	int port_limit; /* its ip_unprivileged_port_start */
	struct engine *engine;
	int engine_link; /* the uplink that it was sought for */
	bool selective, filtered, connected;
	struct timer *stale; /* runs from a change until we have caught up */
	bool complained;
	bool knows_gateway, gateway_is_real;

	/* spares.c */
	struct spare spares[2][2]; /* by IPv6, by UDP */
};

void network_drop_spares(struct network *network);
