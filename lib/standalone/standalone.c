/*
 * Standalone mode. Programs look for an address and a route before they connect, and so do we. So
 * a container that has only lo gets both, on a veth whose other end is in the container too: the
 * one kind of link that every kernel which runs containers has.
 */
#include "standalone/standalone.h"

#include <net/if.h>
#include <string.h>

#include "enforce/surroundings.h"
#include "model/config.h"
#include "model/container.h"
#include "network/network.h"
#include "network/routes.h"
#include "network/uplink.h"
#include "sys/netlink.h"

enum {
	LINK = 44,
	OTHER_END,
	VETH_PEER = 1,	    /* VETH_INFO_PEER */
	LAST_RESORT = 9000, /* a metric that any real network's route beats */
	REREAD_AFTER_US = G_USEC_PER_SEC,
};

struct standalone {
	bool has_tried;
	GArray *resolvers; /* struct in6_addr: the host's */
	gint64 resolvers_read;
};

#define CREATE (NLM_F_ACK | NLM_F_CREATE | NLM_F_EXCL)

/* RFC 7335 keeps 192.0.0.0/29 for addresses that never leave a machine. */
static const struct plan {
	const char *own, *gateway;
	unsigned char bits;
} plans[] = { { "192.0.0.2", "192.0.0.1", 29 }, { "fdb4:b4b4::2", "fdb4:b4b4::1", 64 } };

struct standalone *standalone_new(void)
{
	struct standalone *standalone = g_new0(struct standalone, 1);

	standalone->resolvers = g_array_new(FALSE, FALSE, sizeof(struct in6_addr));
	return standalone;
}

void standalone_free(struct standalone *standalone)
{
	g_array_unref(standalone->resolvers);
	g_free(standalone);
}

static int make_link(struct routes *routes)
{
	union netlink_request request;
	struct nlmsghdr *message = &request.header;
	struct ifinfomsg *link = netlink_begin(&request, RTM_NEWLINK, CREATE, sizeof(*link));
	struct nlattr *info, *data, *peer;

	link->ifi_index = LINK;
	mnl_attr_put_strz(message, IFLA_IFNAME, "b4ns0");
	info = mnl_attr_nest_start(message, IFLA_LINKINFO);
	mnl_attr_put_strz(message, IFLA_INFO_KIND, "veth");
	data = mnl_attr_nest_start(message, IFLA_INFO_DATA);
	peer = mnl_attr_nest_start(message, VETH_PEER);
	link = mnl_nlmsg_put_extra_header(message, sizeof(*link));
	link->ifi_index = OTHER_END;
	mnl_attr_put_strz(message, IFLA_IFNAME, "b4ns1");
	mnl_attr_nest_end(message, peer);
	mnl_attr_nest_end(message, data);
	mnl_attr_nest_end(message, info);
	return routes_change(routes, &request);
}

static int set_up(struct routes *routes, int ifindex)
{
	union netlink_request request;
	struct ifinfomsg *link = netlink_begin(&request, RTM_NEWLINK, NLM_F_ACK, sizeof(*link));

	*link = (struct ifinfomsg){ .ifi_index = ifindex,
				    .ifi_flags = IFF_UP,
				    .ifi_change = IFF_UP };
	return routes_change(routes, &request);
}

static unsigned char put_ip(union netlink_request *request, uint16_t type, const char *text)
{
	struct in6_addr ip;

	ip_parse(text, &ip);
	netlink_put_ip(request, type, &ip);
	return (unsigned char)ip_family(&ip);
}

static int follow(struct routes *routes, const struct plan *plan)
{
	union netlink_request request;
	struct ifaddrmsg *address = netlink_begin(&request, RTM_NEWADDR, CREATE, sizeof(*address));
	struct rtmsg *route;
	int result;

	*address = (struct ifaddrmsg){ .ifa_prefixlen = plan->bits,
				       .ifa_flags = IFA_F_NODAD,
				       .ifa_index = LINK };
	address->ifa_family = put_ip(&request, IFA_LOCAL, plan->own);
	result = routes_change(routes, &request);
	if (result < 0)
		return result;
	route = netlink_begin(&request, RTM_NEWROUTE, CREATE, sizeof(*route));
	*route = (struct rtmsg){ .rtm_table = RT_TABLE_MAIN,
				 .rtm_protocol = RTPROT_STATIC,
				 .rtm_type = RTN_UNICAST };
	route->rtm_family = put_ip(&request, RTA_GATEWAY, plan->gateway);
	mnl_attr_put_u32(&request.header, RTA_OIF, LINK);
	mnl_attr_put_u32(&request.header, RTA_PRIORITY, LAST_RESORT);
	return routes_change(routes, &request);
}

/* Returns the link's index, or a negative errno. */
static int make_uplink(struct routes *routes, bool with_ipv6)
{
	static const int links[] = { LOOPBACK_IFINDEX, OTHER_END, LINK };
	int result = make_link(routes);

	for (size_t i = 0; result == 0 && i < G_N_ELEMENTS(links); i++)
		result = set_up(routes, links[i]);
	if (result == 0)
		result = follow(routes, &plans[0]);
	if (result == 0 && with_ipv6)
		follow(routes, &plans[1]);
	return result < 0 ? result : LINK;
}

/* Not before the program's first call that needs it, by when an engine has made any real one. */
void standalone_prepare(struct b4ns_container *container)
{
	struct routes *routes = network_get_routes(container->network);
	struct state *state = container->state;
	int link;

	if (state->uplink.ifindex || container->standalone->has_tried || !routes ||
	    !config_choice(container->config, CHOICE_STANDALONE) ||
	    !config_choice(container->config, CHOICE_SWITCHING))
		return;
	container->standalone->has_tried = true;
	if (uplink_has_candidate(routes))
		return;
	link = make_uplink(routes, routes_default(container->context->routes, AF_INET6).kind);
	if (link < 0) {
		container_log(container, B4NS_LOG_ERROR,
			      "stays offline: cannot make a veth in it: %s", g_strerror(-link));
		return;
	}
	state->uplink = (struct uplink){ link, .is_tap = true };
	state->standalone = true;
	network_catch_up(container->network);
}

/* With no server named, resolvers ask localhost. */
static void read_resolvers(GArray *resolvers)
{
	g_autofree char *text = NULL;
	struct in6_addr ip = ip_loopback(AF_INET);

	g_file_get_contents("/etc/resolv.conf", &text, NULL, NULL);
	resolvers_parse(text ? text : "", g_array_set_size(resolvers, 0));
	if (!resolvers->len)
		g_array_append_val(resolvers, ip);
}

bool standalone_is_resolver(struct b4ns_container *container, const struct in6_addr *ip)
{
	struct standalone *standalone = container->standalone;
	gint64 now = g_get_monotonic_time();

	if (!standalone->resolvers->len || now - standalone->resolvers_read > REREAD_AFTER_US) {
		read_resolvers(standalone->resolvers);
		standalone->resolvers_read = now;
	}
	for (guint i = 0; i < standalone->resolvers->len; i++)
		if (ip_equal(&g_array_index(standalone->resolvers, struct in6_addr, i), ip))
			return true;
	return false;
}
