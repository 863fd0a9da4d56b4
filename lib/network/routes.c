/* One namespace's routing, as its kernel answers it, cached until netlink reports a change. */
#include "network/routes.h"

#include <linux/fib_rules.h>
#include <linux/net_namespace.h>

#include "sys/bounds.h"
#include "sys/fd.h"
#include "sys/lock.h"
#include "sys/sock.h"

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

void routes_read_events(struct routes *routes)
{
	if (!netlink_drain(routes->events))
		return;
	pthread_mutex_lock(&routes->lock);
	g_hash_table_remove_all(routes->cache);
	pthread_mutex_unlock(&routes->lock);
	if (routes->changed)
		routes->changed(routes->data);
}

static void on_events(void *routes, G_GNUC_UNUSED uint32_t events)
{
	routes_read_events(routes);
}

struct routes *routes_new(struct loop *loop, int *queries, int *events, timer_fn changed,
			  void *data)
{
	g_autofree struct routes *routes = g_new0(struct routes, 1);

	routes->watch = watch_new(loop, WATCH_EVENTS, *events, EPOLLIN, on_events, routes);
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

int routes_ask(struct routes *routes, union netlink_request *request, netlink_fn visit, void *data)
{
	WITH_LOCK(&routes->lock);

	return netlink_ask(routes->queries, request, visit, data);
}

static struct rtmsg *begin_lookup(union netlink_request *request, const struct in6_addr *ip)
{
	struct rtmsg *header = netlink_begin(request, RTM_GETROUTE, 0, sizeof(*header));

	header->rtm_family = (unsigned char)ip_family(ip);
	header->rtm_dst_len = (unsigned char)(ip_size(ip_family(ip)) * 8);
	netlink_put_ip(request, RTA_DST, ip);
	return header;
}

static struct route ask_route(struct routes *routes, const struct in6_addr *ip, unsigned int flags)
{
	struct route route = { .source = ip_any(ip_family(ip)) };
	union netlink_request request;

	begin_lookup(&request, ip)->rtm_flags = flags;
	routes_ask(routes, &request, read_route, &route);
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

struct route routes_lookup_flow(struct routes *routes, int ifindex, const struct tuple *flow)
{
	union netlink_request request;
	struct rtmsg *header = begin_lookup(&request, &flow->peer.ip);
	struct route route = { 0 };

	header->rtm_src_len = header->rtm_dst_len;
	netlink_put_ip(&request, RTA_SRC, &flow->local.ip);
	mnl_attr_put_u32(&request.header, RTA_IIF, (uint32_t)ifindex);
	mnl_attr_put_u32(&request.header, RTA_UID, UINT32_MAX); /* which is in no rule's range */
	mnl_attr_put_u8(&request.header, RTA_IP_PROTO, flow->udp ? IPPROTO_UDP : IPPROTO_TCP);
	mnl_attr_put_u16(&request.header, RTA_SPORT,
			 htons(flow->local.port ? flow->local.port : FIRST_EPHEMERAL));
	mnl_attr_put_u16(&request.header, RTA_DPORT, htons(flow->peer.port));
	routes_ask(routes, &request, read_route, &route);
	return route;
}

static void read_mss(const struct nlmsghdr *message, void *data)
{
	const struct rtmsg *header = mnl_nlmsg_get_payload(message);
	const struct nlattr *metrics = netlink_find(message, sizeof(*header), RTA_METRICS, 0);
	const struct nlattr *mtu = netlink_find_nested(metrics, RTAX_MTU, sizeof(int));
	const struct nlattr *advmss = netlink_find_nested(metrics, RTAX_ADVMSS, sizeof(int));
	int *mss = data;

	if (mtu && header->rtm_type == RTN_UNICAST)
		*mss = MIN(*mss, mss_for_mtu((int)mnl_attr_get_u32(mtu), header->rtm_family));
	if (advmss && header->rtm_type == RTN_UNICAST)
		*mss = MIN(*mss, (int)mnl_attr_get_u32(advmss));
}

int routes_find_mss(struct routes *routes, const struct in6_addr *ip)
{
	union netlink_request request;
	int mss = G_MAXINT;

	begin_lookup(&request, ip);
	if (ip_is_any(ip))
		request.header.nlmsg_flags |= NLM_F_DUMP;
	routes_ask(routes, &request, read_mss, &mss);
	return mss;
}

int routes_change(struct routes *routes, union netlink_request *request)
{
	WITH_LOCK(&routes->lock);

	g_hash_table_remove_all(routes->cache);
	return routes_ask(routes, request, NULL, NULL);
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
	routes_ask(routes, &request, read_namespace_id, &id);
	return id;
}

static void read_rule(const struct nlmsghdr *message, void *data)
{
	static const struct {
		uint16_t attribute;
		enum selector selector;
	} kinds[] = {
		{ FRA_FWMASK, SELECTS_MARK },	   { FRA_IP_PROTO, SELECTS_FLOW },
		{ FRA_DPORT_RANGE, SELECTS_FLOW }, { FRA_SPORT_RANGE, SELECTS_SOURCE_PORT },
		{ FRA_UID_RANGE, SELECTS_USER },
	};
	const struct fib_rule_hdr *header = mnl_nlmsg_get_payload(message);
	const struct nlattr *protocol = netlink_find(message, sizeof(*header), FRA_PROTOCOL, 1);
	unsigned int *found = data;

	if (protocol && mnl_attr_get_u8(protocol) == OUR_ROUTE_PROTOCOL)
		return;
	*found |= (header->src_len ? SELECTS_FLOW : 0) | (header->tos ? SELECTS_TOS : 0);
	for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++)
		if (netlink_find(message, sizeof(*header), kinds[i].attribute, 0))
			*found |= kinds[i].selector;
}

unsigned int routes_find_selectors(struct routes *routes)
{
	union netlink_request request;
	unsigned int found = 0;
	int result;

	netlink_begin(&request, RTM_GETRULE, NLM_F_DUMP, sizeof(struct fib_rule_hdr));
	result = routes_ask(routes, &request, read_rule, &found);
	return result < 0 && result != -EOPNOTSUPP ? G_MAXUINT : found;
}
