/* What a container's network, and the engine's behind it, would do with a flow. */
#include <netinet/tcp.h>

#include "model/context.h"
#include "network/network.h"
#include "network/private.h"
#include "sys/bounds.h"
#include "sys/kernel.h"
#include "sys/sock.h"

enum { TUNNELS_KNOWN_US = G_USEC_PER_SEC }; /* nothing tells us of the host's changes */

struct tunnel {
	struct address target; /* first, as the key */
	bool is_skipped;
	gint64 until;
};

struct route network_route(struct network *network, const struct in6_addr *ip)
{
	return network->routes ? routes_lookup(network->routes, ip) : (struct route){ 0 };
}

struct hop network_hop(struct network *network, const struct in6_addr *ip)
{
	struct hop hop = { network_route(network, ip) };

	if (network->connected)
		hop.uplink = network->container->state->uplink;
	if (network->engine)
		engine_complete_hop(network->engine, &hop);
	return hop;
}

enum b4ns_reason network_ask_engine(struct network *network, const struct tuple *flow)
{
	if (network->engine)
		return engine_decide(network->engine, flow);
	return network->container->state->standalone ? B4NS_REASON_NONE : B4NS_REASON_ENGINE_OPTION;
}

static bool find_tunnel(struct network *network, const struct in6_addr *ip,
			const struct in6_addr *host_ip)
{
	struct routes *host = network->container->context->routes;
	struct tunnel_layer layers[MAX_ENGINES + 2] = {
		{ network->routes, network->firewall, network->container->state->uplink.ifindex },
	};
	size_t count = 1 + engine_list_layers(network->engine, layers + 1);

	layers[count++] = (struct tunnel_layer){ host, NULL, routes_lookup(host, host_ip).ifindex };
	return tunnel_may_carry(layers, count, ip);
}

bool network_would_skip_tunnel(struct network *network, const struct address *target,
			       const struct in6_addr *host_ip)
{
	struct tunnel *tunnel = g_hash_table_lookup(network->tunnels, target);
	gint64 now = g_get_monotonic_time();

	if (tunnel && now < tunnel->until)
		return tunnel->is_skipped;
	if (g_hash_table_size(network->tunnels) >= MAX_ROUTES)
		g_hash_table_remove_all(network->tunnels);
	tunnel = g_new(struct tunnel, 1);
	*tunnel = (struct tunnel){ *target, find_tunnel(network, &target->ip, host_ip),
				   now + TUNNELS_KNOWN_US };
	g_hash_table_add(network->tunnels, tunnel);
	return tunnel->is_skipped;
}

bool network_admits(struct network *network, const struct tuple *flow, uint16_t port)
{
	return !network->engine || engine_admits(network->engine, flow, port);
}

void network_translate(struct network *network, struct tuple *flow)
{
	if (network->engine)
		engine_translate(network->engine, flow);
}

bool network_find_node(struct network *network, const struct in6_addr *ip, struct in6_addr *node)
{
	return network->engine && engine_find_node(network->engine, ip, node);
}

GArray *network_list_mapped(struct network *network)
{
	GArray *mapped = g_array_new(FALSE, FALSE, sizeof(struct mapped));

	engine_list_mapped(network->engine, &network->container->state->uplink, mapped);
	return mapped;
}

/*
 * Takes in what has just changed, but leaves it to the timer to tell the upper layers. The loop has
 * read the events from before a TCP client came, as it accepts one in each turn. Datagrams come in
 * batches, and rules can expire without an event.
 */
static void read_events(struct network *network, bool udp)
{
	if (udp || network->filtered) {
		routes_read_events(network->routes);
		firewall_read_events(network->firewall);
	}
	firewall_poll_legacy(network->firewall, network->loads_legacy);
	if (!network->refresh_timer)
		return;
	network->selectors = routes_find_selectors(network->routes);
	network->link = links_get(network->routes, network->container->state->uplink.ifindex);
}

static struct route find_route(struct network *network, const struct tuple *flow)
{
	return has_routing_rules(network) ? routes_lookup_flow(network->routes, 0, flow) :
					    routes_lookup(network->routes, &flow->peer.ip);
}

static struct link get_link(struct network *network, int ifindex)
{
	return ifindex == network->link.ifindex ? network->link :
						  links_get(network->routes, ifindex);
}

/* Another veth leads to a second network of the engine's. */
static bool leads_to_engine(const struct network *network, const struct link *link)
{
	return link->ifindex == network->link.ifindex || link->kind == LINK_VETH_OUT;
}

/* A container can be shown a peer in a family in which it has no address. */
static struct tuple in_peers_family(const struct tuple *flow)
{
	struct tuple result = *flow;
	int family = ip_family(&flow->peer.ip);

	if (ip_family(&flow->local.ip) != family ||
	    ip_is_loopback(&flow->local.ip) != ip_is_loopback(&flow->peer.ip))
		result.local.ip = ip_any(family);
	return result;
}

static unsigned int evaluate(struct network *network, const struct tuple *flow,
			     const struct link *link, enum question question)
{
	struct path path = { { flow->peer, false, link }, { flow->local, true }, flow->udp };
	unsigned int outcomes = firewall_evaluate(network->firewall, &path, question);

	if (outcomes & MAY_CHANGE)
		network_schedule_recheck(network);
	return outcomes;
}

enum admission network_judge_client(struct network *network, const struct tuple *client)
{
	const struct uplink *uplink = &network->container->state->uplink;
	struct tuple flow = in_peers_family(client);
	unsigned int outcomes;
	struct route back;
	struct link link;

	if (!network->routes)
		return ADMIT_UNKNOWN;
	read_events(network, flow.udp);
	back = find_route(network, &flow);
	/* A container that has never had a route in the client's family has not banned it. */
	if (back.kind == ROUTE_NONE && uplink_default(uplink, ip_family(&flow.peer.ip))->kind)
		return network->selectors & (SELECTS_MARK | SELECTS_TOS | SELECTS_USER) ?
			       ADMIT_UNKNOWN :
			       ADMIT_DROP;
	link = get_link(network, back.kind == ROUTE_LOCAL ? LOOPBACK_IFINDEX :
				 back.kind == ROUTE_NONE  ? uplink->ifindex :
							    back.ifindex);
	if ((network->selectors & (SELECTS_TOS | SELECTS_USER)) ||
	    firewall_has_ipsec(network->firewall, &flow) ||
	    (back.kind != ROUTE_LOCAL && uplink->ifindex && !leads_to_engine(network, &link)))
		return ADMIT_UNKNOWN;
	outcomes = evaluate(network, &flow, &link, NEW_CLIENT) &
		   ~(MAY_LOG | MAY_CHANGE | (network->selectors & SELECTS_MARK ? 0 : MAY_MARK));
	return outcomes == MAY_ACCEPT ? ADMIT :
	       outcomes == MAY_REJECT ? ADMIT_REJECT :
	       outcomes == MAY_DROP   ? ADMIT_DROP :
					ADMIT_UNKNOWN;
}

/* An MTU of Ethernet's or more is an engine's default, and says nothing about the path. */
int network_get_mss(struct network *network, const struct in6_addr *peer)
{
	enum { ETHERNET_MTU = 1500, LEAST_MAXSEG = 88, MOST_MAXSEG = 32767 };
	int family = ip_family(peer), mss = network->route_mss[family == AF_INET6];

	if (!network->link.mtu)
		return 0;
	if (mss <= MOST_MAXSEG && !ip_is_any(peer))
		mss = routes_find_mss(network->routes, peer);
	if (network->link.mtu < ETHERNET_MTU)
		mss = MIN(mss, mss_for_mtu(network->link.mtu, family));
	return mss > MOST_MAXSEG ? 0 : MAX(mss, LEAST_MAXSEG);
}

void network_clamp_mss(struct network *network, int fd, const struct in6_addr *peer)
{
	int mss = network_get_mss(network, peer);
	int own = mss ? sock_get_int(fd, IPPROTO_TCP, TCP_MAXSEG) : 0;

	if (mss && (own == TCP_MSS_DEFAULT || own > mss))
		sock_set_int(fd, IPPROTO_TCP, TCP_MAXSEG, mss);
}

bool network_carries(struct network *network, const struct tuple *connection, bool passes_engine)
{
	const struct uplink *uplink = &network->container->state->uplink;
	struct tuple flow = in_peers_family(connection);
	struct route route;
	struct link link;

	if (!network->routes || ip_is_loopback(&flow.peer.ip))
		return true;
	route = find_route(network, &flow);
	if (route.kind == ROUTE_LOCAL)
		return true;
	if (!network->connected ||
	    (route.kind == ROUTE_NONE && uplink_default(uplink, ip_family(&flow.peer.ip))->kind))
		return false;
	link = get_link(network, route.kind == ROUTE_NONE ? uplink->ifindex : route.ifindex);
	if (!leads_to_engine(network, &link) ||
	    firewall_has_ipsec(network->firewall, &flow) == YES ||
	    !(evaluate(network, &flow, &link, ESTABLISHED) & MAY_ACCEPT))
		return false;
	return !passes_engine || link.ifindex != uplink->ifindex || !network->engine ||
	       !engine_blocks(network->engine, &flow);
}
