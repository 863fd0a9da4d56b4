/* Which of a namespace's links is its uplink: the way out that its engine gave it. */
#include "network/uplink.h"

/* True as well if we cannot tell. */
static bool has_candidate_before(struct routes *routes, int ifindex)
{
	g_autoptr(GArray) links = links_list(routes);

	for (guint i = 0; links && i < links->len; i++) {
		const struct link *link = &g_array_index(links, struct link, i);

		if (link->ifindex < ifindex &&
		    (link->kind == LINK_TAP || link->kind == LINK_VETH_OUT))
			return true;
	}
	return !links;
}

bool uplink_has_candidate(struct routes *routes)
{
	return has_candidate_before(routes, G_MAXINT);
}

/* A tap that comes after the engine's link is the container's own doing: a VPN. */
static bool is_candidate(struct routes *routes, const struct link *link)
{
	return link->kind == LINK_VETH_OUT ||
	       (link->kind == LINK_TAP && !has_candidate_before(routes, link->ifindex));
}

static void learn_default(struct uplink *uplink, struct routes *routes, int family,
			  uplink_fn accept, void *data)
{
	struct route *known = family == AF_INET ? &uplink->default4 : &uplink->default6;
	struct route route = routes_default(routes, family);

	if (route.kind != ROUTE_GATEWAY && route.kind != ROUTE_ON_LINK)
		return;
	if (!uplink->ifindex) {
		struct link link = links_get(routes, route.ifindex);

		if (is_candidate(routes, &link) && accept(&link, data))
			*uplink = (struct uplink){ link.ifindex, link.kind == LINK_TAP };
	}
	if (route.ifindex == uplink->ifindex &&
	    (uplink->is_tap || !known->kind || ip_equal(&known->gateway, &route.gateway)))
		*known = route;
}

void uplink_learn(struct uplink *uplink, struct routes *routes, uplink_fn accept, void *data)
{
	learn_default(uplink, routes, AF_INET, accept, data);
	learn_default(uplink, routes, AF_INET6, accept, data);
}
