/*
 * Follows a packet through links, bridges and overlays, to see whether something encrypts it. A
 * link of a kind that we do not know counts as one that does.
 */
#include "network/tunnel.h"

enum { MAX_DEPTH = 8 };

struct walk {
	const struct tunnel_layer *layer, *last;
	unsigned int depth;
};

static bool may_encrypt_to(struct walk walk, const struct in6_addr *ip);

static bool link_may_encrypt(const struct tunnel_layer *layer, const struct link *link)
{
	return link->ifindex != layer->way_out &&
	       (link->kind == LINK_UNKNOWN || link->kind == LINK_TAP);
}

/* For an overlay that does not say where it sends to. */
static bool anything_may_encrypt(struct walk walk)
{
	for (; walk.layer <= walk.last; walk.layer++) {
		g_autoptr(GArray) links = links_list(walk.layer->routes);

		if (!links ||
		    (walk.layer->firewall && firewall_has_ipsec(walk.layer->firewall, NULL)))
			return true;
		for (guint i = 0; i < links->len; i++) {
			const struct link *link = &g_array_index(links, struct link, i);

			if (link->is_up && link_may_encrypt(walk.layer, link))
				return true;
		}
	}
	return false;
}

/* NOLINTBEGIN(misc-no-recursion): overlays nest, and MAX_DEPTH bounds that. */
static bool may_encrypt_overlay(struct walk walk, const struct link *link)
{
	g_autoptr(GArray) remotes = links_list_remotes(walk.layer->routes, link->ifindex);

	for (guint i = 0; i < remotes->len; i++) {
		struct in6_addr *remote = &g_array_index(remotes, struct in6_addr, i);

		if (may_encrypt_to(walk, remote))
			return true;
	}
	return !remotes->len && anything_may_encrypt(walk);
}

/* Which port of a bridge leads to an address is learnt and forgotten, so all of them count. */
static bool may_encrypt_ports(struct walk walk, int bridge)
{
	g_autoptr(GArray) links = links_list(walk.layer->routes);

	for (guint i = 0; links && i < links->len; i++) {
		const struct link *port = &g_array_index(links, struct link, i);

		if (port->master == bridge &&
		    (port->kind == LINK_OVERLAY ? may_encrypt_overlay(walk, port) :
						  link_may_encrypt(walk.layer, port)))
			return true;
	}
	return !links;
}

static bool may_encrypt_to(struct walk walk, const struct in6_addr *ip)
{
	const struct tunnel_layer *layer = walk.layer;
	struct route route = routes_lookup(layer->routes, ip);
	struct link link = links_get(layer->routes, route.ifindex);

	if (++walk.depth > MAX_DEPTH ||
	    (layer->firewall && firewall_has_ipsec(layer->firewall, &(struct tuple){ { *ip } })))
		return true;
	if (link.kind == LINK_BRIDGE)
		return may_encrypt_ports(walk, link.ifindex);
	if (link.kind == LINK_OVERLAY)
		return may_encrypt_overlay(walk, &link);
	/* Routes that wrap packets themselves come out as none. */
	if (route.kind == ROUTE_NONE)
		return anything_may_encrypt(walk);
	if (layer == walk.last || (link.ifindex != layer->way_out && link.kind != LINK_VETH_OUT))
		return link_may_encrypt(layer, &link);
	walk.layer++;
	return may_encrypt_to(walk, ip);
}
/* NOLINTEND(misc-no-recursion) */

bool tunnel_may_carry(const struct tunnel_layer *layers, size_t count, const struct in6_addr *ip)
{
	return may_encrypt_to((struct walk){ layers, layers + count - 1 }, ip);
}
