#pragma once

#include "policy/decide.h"
#include "sys/loop.h"
#include "sys/netlink.h"

struct routes;

static inline int mss_for_mtu(int mtu, int family)
{
	return mtu - (family == AF_INET ? 40 : 60);
}

/* Takes both sockets. Returns NULL and sets errno on failure. changed may be NULL. */
struct routes *routes_new(struct loop *loop, int *queries, int *events, timer_fn changed,
			  void *data);
void routes_free(struct routes *routes);

/* For a local address, ifindex is the link that has it. */
struct route routes_lookup(struct routes *routes, const struct in6_addr *ip);
/* The way to the world at large. */
struct route routes_default(struct routes *routes, int family);
/* How the namespace would pass on a flow that arrives by this link. This is not cached. */
struct route routes_forward(struct routes *routes, int ifindex, const struct tuple *flow);
/*
 * The MSS that the route to this address sets through its mtu or advmss, or G_MAXINT. For an "any"
 * address, the lowest of its family's routes. This is not cached.
 */
int routes_find_mss(struct routes *routes, const struct in6_addr *ip);
/* As netlink_ask(), on its socket. visit must not ask anything itself. */
int routes_ask(struct routes *routes, union netlink_request *request, netlink_fn visit, void *data);
/* Makes a request that has NLM_F_ACK. */
int routes_change(struct routes *routes, union netlink_request *request);
/* The id that this namespace has for another, or -1. */
int routes_namespace_id(struct routes *routes, int namespace);

/* The most that a routing rule looks at, which says what kind of lookup can be trusted. */
enum selectivity {
	SELECTS_BY_DESTINATION, /* routes_lookup() */
	SELECTS_BY_FLOW,	/* routes_forward() */
	SELECTS_BY_PACKET,	/* neither */
};

enum selectivity routes_get_selectivity(struct routes *routes);
