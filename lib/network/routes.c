/* One namespace's routing, as its kernel answers it, cached until netlink reports a change. */
#include "network/routes.h"

#include <linux/fib_rules.h>
#include <net/if_arp.h>
#include <string.h>

#include "bounds.h"
#include "fd.h"
#include "network/netlink.h"

struct routes {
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

static guint hash_ip(const void *key)
{
	const struct in6_addr *ip = key;

	return ((ip->s6_addr32[0] * 31 + ip->s6_addr32[1]) * 31 + ip->s6_addr32[2]) * 31 +
	       ntohl(ip->s6_addr32[3]);
}

static gboolean same_ip(const void *a, const void *b)
{
	return ip_equal(a, b);
}

static void hear_change(void *data, G_GNUC_UNUSED uint32_t events)
{
	struct routes *routes = data;

	netlink_drain(routes->events);
	g_hash_table_remove_all(routes->cache);
	if (routes->changed)
		routes->changed(routes->data);
}

struct routes *routes_new(struct loop *loop, int *queries, int *events, timer_fn changed,
			  void *data)
{
	g_autofree struct routes *routes = g_new0(struct routes, 1);

	routes->watch = watch_new(loop, WATCH_CHORE, *events, EPOLLIN, hear_change, routes);
	if (!routes->watch)
		return NULL;
	routes->queries = fd_steal(queries);
	routes->events = fd_steal(events);
	routes->cache = g_hash_table_new_full(hash_ip, same_ip, g_free, NULL);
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
	mnl_attr_put(&request.header, RTA_DST, size, &ip->s6_addr[sizeof(*ip) - size]);
	netlink_ask(routes->queries, &request, read_route, &route);
	return route;
}

struct route routes_lookup(struct routes *routes, const struct in6_addr *ip)
{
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
	enum link_kind *kind = data;

	*kind = LINK_OTHER;
	if (!info || header->ifi_type != ARPHRD_ETHER)
		return;
	mnl_attr_for_each_nested(item, info) {
		if (mnl_attr_get_type(item) != IFLA_INFO_KIND)
			continue;
		if (strcmp(mnl_attr_get_str(item), "tun") == 0)
			*kind = LINK_TAP;
		else if (strcmp(mnl_attr_get_str(item), "veth") == 0 &&
			 netlink_find(message, sizeof(*header), IFLA_LINK_NETNSID, 0))
			*kind = LINK_VETH_OUT;
	}
}

enum link_kind routes_link_kind(struct routes *routes, int ifindex)
{
	union netlink_request request;
	struct ifinfomsg *header = netlink_begin(&request, RTM_GETLINK, 0, sizeof(*header));
	enum link_kind kind = LINK_OTHER;

	header->ifi_index = ifindex;
	if (netlink_ask(routes->queries, &request, read_link, &kind) == -ENODEV)
		return LINK_MISSING;
	return kind;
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
