/* One namespace's routing, as its kernel answers it, cached until netlink reports a change. */
#include "network/routes.h"

#include <linux/fib_rules.h>
#include <linux/net_namespace.h>
#include <net/if.h>
#include <net/if_arp.h>
#include <string.h>

#include "sys/bounds.h"
#include "sys/fd.h"
#include "sys/lock.h"
#include "sys/netlink.h"

/* Kernel modules put a few idle tunnels into every new namespace. */
enum { FIRST_LINKS = 16 };

enum link_kind {
	LINK_MISSING,
	LINK_OTHER,
	LINK_TAP,
	LINK_VETH_OUT, /* its peer is in another namespace */
};

struct link {
	enum link_kind kind;
	int peer_id;
	bool is_up;
};

struct routes {
	pthread_mutex_t lock; /* every container's thread looks up the host's */
	int queries, events;
	struct watch *watch;
	GHashTable *cache; /* a set of struct answer */
	timer_fn changed;
	void *data;
};

struct answer {
	struct in6_addr ip;
	struct route route;
};

static gboolean same_ip(const void *a, const void *b)
{
	return ip_equal(a, b);
}

static void hear_change(void *data, G_GNUC_UNUSED uint32_t events)
{
	struct routes *routes = data;

	netlink_drain(routes->events);
	pthread_mutex_lock(&routes->lock);
	g_hash_table_remove_all(routes->cache);
	pthread_mutex_unlock(&routes->lock);
	if (routes->changed)
		routes->changed(routes->data);
}

struct routes *routes_new(struct loop *loop, int *queries, int *events, timer_fn changed,
			  void *data)
{
	g_autofree struct routes *routes = g_new0(struct routes, 1);

	routes->watch = watch_new(loop, WATCH_EVENTS, *events, EPOLLIN, hear_change, routes);
	if (!routes->watch)
		return NULL;
	routes->lock = MUTEX_INIT;
	routes->queries = fd_steal(queries);
	routes->events = fd_steal(events);
	routes->cache = g_hash_table_new_full(ip_key_hash, same_ip, g_free, NULL);
	routes->changed = changed;
	routes->data = data;
	return g_steal_pointer(&routes);
}

void routes_free(struct routes *routes)
{
	watch_free(routes->watch);
	fd_clear(&routes->queries);
	fd_clear(&routes->events);
	g_hash_table_unref(routes->cache);
	g_free(routes);
}

static size_t ip_size(int family)
{
	return family == AF_INET ? sizeof(struct in_addr) : sizeof(struct in6_addr);
}

static bool read_ip(const struct nlmsghdr *message, uint16_t type, struct in6_addr *ip)
{
	const struct rtmsg *header = mnl_nlmsg_get_payload(message);
	const struct nlattr *found =
		netlink_find(message, sizeof(*header), type, ip_size(header->rtm_family));

	if (found)
		*ip = ip_from_bytes(header->rtm_family, mnl_attr_get_payload(found));
	return found != NULL;
}

static void read_route(const struct nlmsghdr *message, void *data)
{
	const struct rtmsg *header = mnl_nlmsg_get_payload(message);
	const struct nlattr *link = netlink_find(message, sizeof(*header), RTA_OIF, sizeof(int));
	struct route *route = data;
	bool via = read_ip(message, RTA_GATEWAY, &route->gateway) ||
		   netlink_find(message, sizeof(*header), RTA_VIA, 0);

	if (!link || netlink_find(message, sizeof(*header), RTA_ENCAP, 0))
		return;
	read_ip(message, RTA_PREFSRC, &route->source);
	route->ifindex = (int)mnl_attr_get_u32(link);
	if (header->rtm_type == RTN_LOCAL)
		route->kind = ROUTE_LOCAL;
	else if (header->rtm_type == RTN_UNICAST)
		route->kind = via ? ROUTE_GATEWAY : ROUTE_ON_LINK;
}

static struct route ask_route(struct routes *routes, const struct in6_addr *ip, unsigned int flags)
{
	int family = ip_family(ip);
	size_t size = ip_size(family);
	struct route route = { .source = ip_any(family) };
	union netlink_request request;
	struct rtmsg *header = netlink_begin(&request, RTM_GETROUTE, 0, sizeof(*header));

	header->rtm_family = (unsigned char)family;
	header->rtm_dst_len = (unsigned char)(size * 8);
	header->rtm_flags = flags;
	netlink_put_ip(&request, RTA_DST, ip);
	netlink_ask(routes->queries, &request, read_route, &route);
	return route;
}

struct route routes_lookup(struct routes *routes, const struct in6_addr *ip)
{
	WITH_LOCK(&routes->lock);
	struct answer *answer = g_hash_table_lookup(routes->cache, ip);

	if (answer)
		return answer->route;
	if (g_hash_table_size(routes->cache) >= MAX_ROUTES)
		g_hash_table_remove_all(routes->cache);
	answer = g_new(struct answer, 1);
	*answer = (struct answer){ *ip, ask_route(routes, ip, 0) };
	/* The plain answer for any local address is lo. */
	if (answer->route.kind == ROUTE_LOCAL)
		answer->route.ifindex = ask_route(routes, ip, RTM_F_FIB_MATCH).ifindex;
	g_hash_table_add(routes->cache, answer);
	return answer->route;
}

struct route routes_default(struct routes *routes, int family)
{
	/* Reserved addresses that no network has a route of its own for. Nothing is sent. */
	static const uint8_t far4[4] = { 255, 255, 0, 1 };
	static const uint8_t far6[16] = { 0x3f, 0xfe, [15] = 1 };
	struct in6_addr far = ip_from_bytes(family, family == AF_INET ? far4 : far6);

	return routes_lookup(routes, &far);
}

static void read_link(const struct nlmsghdr *message, void *data)
{
	const struct ifinfomsg *header = mnl_nlmsg_get_payload(message);
	const struct nlattr *info = netlink_find(message, sizeof(*header), IFLA_LINKINFO, 0), *item;
	const struct nlattr *peer =
		netlink_find(message, sizeof(*header), IFLA_LINK_NETNSID, sizeof(int));
	struct link *link = data;

	link->is_up = header->ifi_flags & IFF_UP;
	if (!info || header->ifi_type != ARPHRD_ETHER)
		return;
	mnl_attr_for_each_nested(item, info) {
		if (mnl_attr_get_type(item) != IFLA_INFO_KIND)
			continue;
		if (strcmp(mnl_attr_get_str(item), "tun") == 0)
			link->kind = LINK_TAP;
		else if (strcmp(mnl_attr_get_str(item), "veth") == 0 && peer)
			*link = (struct link){ LINK_VETH_OUT, (int)mnl_attr_get_u32(peer) };
	}
	link->is_up = header->ifi_flags & IFF_UP;
}

static struct link ask_link(struct routes *routes, int ifindex)
{
	union netlink_request request;
	struct ifinfomsg *header = netlink_begin(&request, RTM_GETLINK, 0, sizeof(*header));
	struct link link = { LINK_OTHER, -1 };

	header->ifi_index = ifindex;
	if (netlink_ask(routes->queries, &request, read_link, &link) == -ENODEV)
		link.kind = LINK_MISSING;
	return link;
}

static void find_way_out(const struct nlmsghdr *message, void *data)
{
	struct link link = { LINK_OTHER };

	read_link(message, &link);
	*(bool *)data |= link.kind >= LINK_TAP;
}

bool routes_have_way_out(struct routes *routes)
{
	union netlink_request request;
	bool found = false;

	netlink_begin(&request, RTM_GETLINK, NLM_F_DUMP, sizeof(struct ifinfomsg));
	return netlink_ask(routes->queries, &request, find_way_out, &found) < 0 || found;
}

bool routes_link_is_up(struct routes *routes, int ifindex)
{
	return ifindex && ask_link(routes, ifindex).is_up;
}

int routes_change(struct routes *routes, union netlink_request *request)
{
	g_hash_table_remove_all(routes->cache);
	return netlink_ask(routes->queries, request, NULL, NULL);
}

int routes_peer_id(struct routes *routes, int ifindex)
{
	return ask_link(routes, ifindex).peer_id;
}

static void read_namespace_id(const struct nlmsghdr *message, void *data)
{
	const struct nlattr *id =
		netlink_find(message, sizeof(struct rtgenmsg), NETNSA_NSID, sizeof(int));

	if (id)
		*(int *)data = (int)mnl_attr_get_u32(id);
}

int routes_namespace_id(struct routes *routes, int namespace)
{
	union netlink_request request;
	int id = -1;

	netlink_begin(&request, RTM_GETNSID, 0, sizeof(struct rtgenmsg));
	mnl_attr_put_u32(&request.header, NETNSA_FD, (uint32_t) namespace);
	netlink_ask(routes->queries, &request, read_namespace_id, &id);
	return id;
}

/* A tap that comes after the engine's link is the container's own doing: a VPN. */
static bool can_be_uplink(struct routes *routes, int ifindex, bool *is_tap)
{
	enum link_kind kind = ask_link(routes, ifindex).kind;

	*is_tap = kind == LINK_TAP;
	for (int earlier = LOOPBACK_IFINDEX + 1; *is_tap && earlier < MIN(ifindex, FIRST_LINKS);
	     earlier++)
		if (ask_link(routes, earlier).kind >= LINK_TAP)
			return false;
	return kind >= LINK_TAP;
}

static void learn_default(struct routes *routes, struct uplink *uplink, int family)
{
	struct route *known = family == AF_INET ? &uplink->default4 : &uplink->default6;
	struct route route = routes_default(routes, family);

	if (route.kind != ROUTE_GATEWAY && route.kind != ROUTE_ON_LINK)
		return;
	if (!uplink->ifindex && can_be_uplink(routes, route.ifindex, &uplink->is_tap))
		uplink->ifindex = route.ifindex;
	if (route.ifindex == uplink->ifindex &&
	    (uplink->is_tap || !known->kind || ip_equal(&known->gateway, &route.gateway)))
		*known = route;
}

void routes_learn_uplink(struct routes *routes, struct uplink *uplink)
{
	if (uplink->ifindex && ask_link(routes, uplink->ifindex).kind == LINK_MISSING)
		*uplink = (struct uplink){ 0 };
	learn_default(routes, uplink, AF_INET);
	learn_default(routes, uplink, AF_INET6);
}

/* A rule on marks is not one: a marked socket stays in the container anyway. */
static void read_rule(const struct nlmsghdr *message, void *data)
{
	static const uint16_t selectors[] = { FRA_UID_RANGE, FRA_IP_PROTO, FRA_SPORT_RANGE,
					      FRA_DPORT_RANGE };
	const struct fib_rule_hdr *header = mnl_nlmsg_get_payload(message);
	bool *selective = data;

	*selective |= header->src_len || header->tos;
	for (size_t i = 0; i < G_N_ELEMENTS(selectors); i++)
		*selective |= netlink_find(message, sizeof(*header), selectors[i], 0) != NULL;
}

bool routes_are_selective(struct routes *routes)
{
	union netlink_request request;
	bool selective = false;
	int result;

	netlink_begin(&request, RTM_GETRULE, NLM_F_DUMP, sizeof(struct fib_rule_hdr));
	result = netlink_ask(routes->queries, &request, read_rule, &selective);
	return selective || (result < 0 && result != -EOPNOTSUPP);
}
