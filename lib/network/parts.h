/* What the files behind network.h share. */
#pragma once

#include "network/network.h"

enum { STOCK_SIZE = 8 };

/* Sockets of one kind, made by one helper. */
struct stock {
	int family, protocol;
	int count;
	int fds[STOCK_SIZE];
};

struct network {
	struct b4ns_container *container;

	/* identity.c */
	int anchor; /* net/dev, held open so that its inode cannot pass to another namespace */
	ino_t inode;
	bool is_host;

	/* network.c */
	int namespace;
	uint64_t cookie;
	struct routes *routes;
	struct firewall *firewall;
	int diag;
	struct engine *engine;
	int engine_link; /* the uplink that it was sought for */
	bool selective, filtered;
	struct timer *stale; /* runs from a change until we have caught up */
	bool complained;
	bool knows_gateway, gateway_is_real;

	/* standalone.c */
	bool tried_alone;

	/* stock.c */
	struct stock stocks[2][2]; /* by IPv6, by UDP */
};

/* Reads the routes and rules again. */
void network_catch_up(struct network *network);
void network_drop_stocks(struct network *network);
