#pragma once

#include "policy/decide.h"
#include "sys/loop.h"
#include "sys/netlink.h"

/* Marks the routes and routing rules that we add ourselves, which say nothing of the container. */
enum { OUR_ROUTE_PROTOCOL = 180 };
/* The same for our nftables tables. */
#define OUR_TABLE_PREFIX "bypass4netns-"

/* For our calls in a client's name. IANA has assigned none, and no client chooses one itself. */
enum { FIRST_SOURCE_PORT = 288, LAST_SOURCE_PORT = 307 };

struct routes;

static inline int mss_for_mtu(int mtu, int family)
{
	return mtu - (family == AF_INET ? 40 : 60);
}

/* Takes both sockets. Returns NULL and sets errno on failure. changed may be NULL. */
struct routes *routes_new(struct loop *loop, int *queries, int *events, timer_fn changed,
			  void *data);
void routes_free(struct routes *routes);
/* Takes in the changes that the loop has yet to report. */
void routes_read_events(struct routes *routes);

/* For a local address, ifindex is the link that has it. */
struct route routes_lookup(struct routes *routes, const struct in6_addr *ip);
/* The way to the world at large. */
struct route routes_default(struct routes *routes, int family);
/*
 * The route to the peer for a flow that arrives by this link, or with 0 for one of the namespace's
 * own. Routing rules see its addresses and ports. This is not cached.
 */
struct route routes_lookup_flow(struct routes *routes, int ifindex, const struct tuple *flow);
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

/* What routing rules look at, besides the destination address. */
enum selector {
	SELECTS_MARK = 1 << 0,
	SELECTS_FLOW = 1 << 1, /* the source address, the protocol or the destination port */
	SELECTS_SOURCE_PORT = 1 << 2,
	SELECTS_TOS = 1 << 3,
	SELECTS_USER = 1 << 4,
};

/* A set of those; all of them if we cannot tell. */
unsigned int routes_find_selectors(struct routes *routes);
