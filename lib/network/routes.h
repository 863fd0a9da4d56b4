#pragma once

#include "loop.h"
#include "policy/decide.h"

struct routes;

enum link_kind {
	LINK_MISSING,
	LINK_OTHER,
	LINK_TAP,
	LINK_VETH_OUT, /* its peer is in another namespace */
};

/* Takes both sockets. Returns NULL and sets errno on failure. changed may be NULL. */
struct routes *routes_new(struct loop *loop, int *queries, int *events, timer_fn changed,
			  void *data);
void routes_free(struct routes *routes);

/* For a local address, ifindex is the link that has it. */
struct route routes_lookup(struct routes *routes, const struct in6_addr *ip);
/* The way to the world at large. */
struct route routes_default(struct routes *routes, int family);
enum link_kind routes_link_kind(struct routes *routes, int ifindex);
/* Whether some rule picks a route by more than the destination, so that a lookup can mislead. */
bool routes_are_selective(struct routes *routes);
