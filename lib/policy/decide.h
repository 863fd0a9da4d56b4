#pragma once

#include "bypass4netns.h"
#include "policy/address.h"

enum { LOOPBACK_IFINDEX = 1 };

enum route_kind {
	ROUTE_NONE,
	ROUTE_LOCAL,
	ROUTE_ON_LINK,
	ROUTE_GATEWAY,
};

/* The kernel's answer for one destination. */
struct route {
	enum route_kind kind;
	int ifindex;
	struct in6_addr gateway;
	struct in6_addr source;
};

/* The link that the container's engine made, with the default routes seen on it. */
struct uplink {
	int ifindex; /* 0 while there is none */
	bool is_tap; /* to a user-space stack; otherwise a veth, perhaps with neighbours */
	struct route default4, default6;
};

/* What one namespace does with a destination. */
struct hop {
	struct route route;
	struct uplink uplink;
	bool mirrors_host;    /* the route's source is an address of the host, too */
	bool gateway_is_real; /* and the stack does not have that address stand for the host */
};

/* A connection as the container sees it. An "any" address or a port of 0 is one not known. */
struct tuple {
	struct address peer, local;
	bool udp;
};

/* All that bears on an outbound connection. */
struct facts {
	struct address destination;
	bool ignored;
	enum b4ns_reason filtered; /* the container has rules or limits that we would skip */
	struct hop inside;
	enum b4ns_reason engine; /* what the engine's side of the uplink has against it */
};

/* B4NS_REASON_NONE means that the namespace sends it out through its uplink. */
enum b4ns_reason decide_hop(const struct hop *hop, const struct in6_addr *ip);
/* B4NS_REASON_NONE means: switch. */
enum b4ns_reason decide_outbound(const struct facts *facts);
const struct route *uplink_default(const struct uplink *uplink, int family);
