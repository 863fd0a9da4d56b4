#pragma once

#include "policy/decide.h"
#include "sys/loop.h"
#include "sys/netlink.h"

struct routes;

/* Takes both sockets. Returns NULL and sets errno on failure. changed may be NULL. */
struct routes *routes_new(struct loop *loop, int *queries, int *events, timer_fn changed,
			  void *data);
void routes_free(struct routes *routes);

/* For a local address, ifindex is the link that has it. */
struct route routes_lookup(struct routes *routes, const struct in6_addr *ip);
/* The way to the world at large. */
struct route routes_default(struct routes *routes, int family);
/* The uplink is the first fit link seen to carry a default route, for as long as it exists. */
void routes_learn_uplink(struct routes *routes, struct uplink *uplink);
/* Whether there is any link that could be one. */
bool routes_have_way_out(struct routes *routes);
bool routes_link_is_up(struct routes *routes, int ifindex);
/* Makes a request that has NLM_F_ACK. */
int routes_change(struct routes *routes, union netlink_request *request);
/* The id that this namespace has for the one at a veth's other end, or for any other; or -1. */
int routes_peer_id(struct routes *routes, int ifindex);
int routes_namespace_id(struct routes *routes, int namespace);
/* Whether some rule picks a route by more than the destination, so that a lookup can mislead. */
bool routes_are_selective(struct routes *routes);
