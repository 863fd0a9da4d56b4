/*
 * The choice can only differ from one subnet to the next of those that the host's routes and rules
 * name. We do not interpret them: for each subnet, the kernel is asked about one of its addresses.
 */
#include "datagrams/sources.h"

#include "network/routes.h"
#include "sys/fd.h"

enum { MOST_SUBNETS = 1024, MOST_RULES = 64, IP_BITS = 128, MAPPED_BITS = 96 };

struct sources {
	struct b4ns_container *container;
	container_fn changed;
	struct routes *routes;
	GArray *rules;
};

/* A rule's header and its destination are laid out as a route's are. */
static void add_subnet(const struct nlmsghdr *message, void *data)
{
	const struct rtmsg *header = mnl_nlmsg_get_payload(message);
	bool v4 = header->rtm_family == AF_INET;
	const struct nlattr *to =
		netlink_find(message, sizeof(*header), RTA_DST,
			     v4 ? sizeof(struct in_addr) : sizeof(struct in6_addr));
	struct source_rule rule = { .to.bits = header->rtm_dst_len + (v4 ? MAPPED_BITS : 0U) };

	if (!to || (!v4 && header->rtm_family != AF_INET6))
		return;
	rule.to.ip = ip_from_bytes(header->rtm_family, mnl_attr_get_payload(to));
	if (ip_is_routable(&rule.to.ip) || ip_is_any(&rule.to.ip))
		g_array_append_val((GArray *)data, rule);
}

static int dump(int fd, uint16_t type, GArray *rules)
{
	union netlink_request request;

	netlink_begin(&request, type, NLM_F_DUMP, sizeof(struct rtmsg));
	return netlink_ask(fd, &request, add_subnet, rules);
}

static int narrowest_first(const void *a, const void *b)
{
	return (int)((const struct subnet *)b)->bits - (int)((const struct subnet *)a)->bits;
}

static const struct source_rule *find_rule(const struct source_rule *rules, size_t count,
					   const struct in6_addr *ip)
{
	for (size_t i = 0; i < count; i++)
		if (ip_family(&rules[i].to.ip) == ip_family(ip) &&
		    subnet_contains(&rules[i].to, ip))
			return &rules[i];
	return NULL;
}

/* The bits that the subnet leaves open come from a byte that is repeated. */
static struct in6_addr fill(const struct subnet *subnet, uint8_t pattern)
{
	struct in6_addr ip = subnet->ip;

	for (unsigned int bit = subnet->bits; bit < IP_BITS; bit++)
		ip.s6_addr[bit / 8] |= pattern & (0x80 >> bit % 8);
	return ip;
}

/* Returns false if narrower subnets have all the addresses that were tried. */
static bool ask_source(struct routes *routes, struct source_rule *rules, size_t index)
{
	static const uint8_t patterns[] = { 0x55, 0xaa, 0x21, 0xde, 0x00, 0xff };

	for (size_t i = 0; i < G_N_ELEMENTS(patterns); i++) {
		struct in6_addr ip = fill(&rules[index].to, patterns[i]);

		if (ip_is_routable(&ip) && !find_rule(rules, index, &ip)) {
			rules[index].source = routes_lookup(routes, &ip).source;
			return true;
		}
	}
	return false;
}

/* Leaves out each rule that says the same as the next wider one. */
static void add_needed(GArray *needed, const struct source_rule *rules, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		const struct source_rule *wider =
			find_rule(rules + i + 1, count - i - 1, &rules[i].to.ip);

		if (!wider || !ip_equal(&wider->source, &rules[i].source))
			g_array_append_val(needed, rules[i]);
	}
}

static void read_rules(struct sources *sources)
{
	g_autoptr(GArray) all = g_array_new(FALSE, FALSE, sizeof(struct source_rule));
	auto_fd fd = netlink_open(NETLINK_ROUTE, 0);
	struct source_rule defaults[] = {
		{ { ip_any(AF_INET), MAPPED_BITS },
		  routes_default(sources->routes, AF_INET).source },
		{ { ip_any(AF_INET6), 0 }, routes_default(sources->routes, AF_INET6).source },
	};

	g_array_set_size(sources->rules, 0);
	if (dump(fd, RTM_GETROUTE, all) < 0 || dump(fd, RTM_GETRULE, all) == -E2BIG ||
	    all->len > MOST_SUBNETS)
		return;
	g_array_sort(all, narrowest_first);
	for (guint i = 0; i < all->len;)
		if (ask_source(sources->routes, (struct source_rule *)(void *)all->data, i))
			i++;
		else
			g_array_remove_index(all, i);
	g_array_append_vals(all, defaults, G_N_ELEMENTS(defaults));
	add_needed(sources->rules, (struct source_rule *)(void *)all->data, all->len);
	if (sources->rules->len > MOST_RULES)
		g_array_set_size(sources->rules, 0);
}

static void on_change(void *data)
{
	struct sources *sources = data;

	read_rules(sources);
	sources->changed(sources->container);
}

struct sources *sources_new(struct b4ns_container *container, container_fn changed)
{
	g_autofree struct sources *sources = g_new(struct sources, 1);
	auto_fd queries = netlink_open(NETLINK_ROUTE, 0);
	auto_fd events = netlink_open(NETLINK_ROUTE, ROUTE_EVENTS);

	*sources = (struct sources){ container, changed };
	if (queries >= 0 && events >= 0)
		sources->routes =
			routes_new(container->loop, &queries, &events, on_change, sources);
	if (!sources->routes)
		return NULL;
	sources->rules = g_array_new(FALSE, FALSE, sizeof(struct source_rule));
	read_rules(sources);
	return g_steal_pointer(&sources);
}

void sources_free(struct sources *sources)
{
	routes_free(sources->routes);
	g_array_unref(sources->rules);
	g_free(sources);
}

const GArray *sources_get_rules(const struct sources *sources)
{
	return sources->rules;
}
