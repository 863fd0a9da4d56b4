#pragma once

#include "network/routes.h"

enum { LINK_NAME_SIZE = 16 };

enum link_kind {
	LINK_MISSING,
	LINK_UNKNOWN, /* WireGuard, a tun device, or any other that may well encrypt */
	LINK_PLAIN,   /* it sends packets on as they are */
	LINK_BRIDGE,
	LINK_OVERLAY, /* it wraps packets without encrypting them, as VXLAN does */
	LINK_TAP,
	LINK_VETH_OUT, /* its peer is in another namespace */
};

struct link {
	enum link_kind kind;
	int ifindex;
	char name[LINK_NAME_SIZE];
	bool is_up; /* and has a carrier */
	bool has_xdp;
	int master, mtu;
	int peer_id, peer_ifindex; /* of a LINK_VETH_OUT: see routes_namespace_id() */
	uint64_t sent, received;   /* bytes */
};

struct link_address {
	struct subnet subnet; /* with the whole address */
	int ifindex;
};

/* Whether an engine could have given it. One in a bridge leads to a nested container. */
static inline bool link_leads_out(const struct link *link)
{
	return (link->kind == LINK_TAP || link->kind == LINK_VETH_OUT) && !link->master;
}

struct link links_get(struct routes *routes, int ifindex);
/* Every struct link of the namespace, or NULL if they cannot be read. */
GArray *links_list(struct routes *routes);
/* Every struct link_address of the namespace. */
GArray *links_list_addresses(struct routes *routes);
/* The struct in6_addr that a VXLAN link sends to. It is empty for other kinds. */
GArray *links_list_remotes(struct routes *routes, int ifindex);
/* The one of those that it sends this neighbour's packets to, if its tables say. */
bool links_find_remote(struct routes *routes, int ifindex, const struct in6_addr *neighbour,
		       struct in6_addr *remote);
