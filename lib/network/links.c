/* What the kernel says about a namespace's links. Nothing here is cached. */
#include "network/links.h"

#include <linux/if.h>
#include <linux/if_arp.h>
#include <linux/neighbour.h>
#include <string.h>

static enum link_kind find_kind(const char *name, unsigned short type, bool has_peer)
{
	static const char *const plain[] = { "",	"veth",	  "vlan",  "bond",   "team",
					     "macvlan", "ipvlan", "dummy", "netkit", NULL };
	static const char *const overlays[] = { "vxlan",  "geneve", "ipip",	 "sit",	   "gre",
						"gretap", "ip6gre", "ip6gretap", "ip6tnl", NULL };

	if (g_str_equal(name, "tun") && type == ARPHRD_ETHER)
		return LINK_TAP;
	if (g_str_equal(name, "veth") && has_peer)
		return LINK_VETH_OUT;
	if (g_str_equal(name, "bridge"))
		return LINK_BRIDGE;
	if (g_strv_contains(overlays, name))
		return LINK_OVERLAY;
	return g_strv_contains(plain, name) ? LINK_PLAIN : LINK_UNKNOWN;
}

static int read_number(const struct nlmsghdr *message, uint16_t type, int fallback)
{
	const struct nlattr *found =
		netlink_find(message, sizeof(struct ifinfomsg), type, sizeof(int));

	return found ? (int)mnl_attr_get_u32(found) : fallback;
}

static void read_link(const struct nlmsghdr *message, void *data)
{
	const struct ifinfomsg *header = mnl_nlmsg_get_payload(message);
	const struct nlattr *info = netlink_find(message, sizeof(*header), IFLA_LINKINFO, 0);
	const struct nlattr *xdp = netlink_find_nested(
		netlink_find(message, sizeof(*header), IFLA_XDP, 0), IFLA_XDP_ATTACHED, 1);
	const struct nlattr *found = netlink_find(message, sizeof(*header), IFLA_STATS64, 0);
	struct rtnl_link_stats64 stats = { 0 };
	struct link *link = data;

	if (found)
		memcpy(&stats, mnl_attr_get_payload(found),
		       MIN(mnl_attr_get_payload_len(found), sizeof(stats)));
	*link = (struct link){
		.sent = stats.tx_bytes,
		.received = stats.rx_bytes,
		.ifindex = header->ifi_index,
		.is_up = (header->ifi_flags & IFF_UP) && (header->ifi_flags & IFF_LOWER_UP),
		.has_xdp = xdp && mnl_attr_get_u8(xdp) != XDP_ATTACHED_NONE,
		.master = read_number(message, IFLA_MASTER, 0),
		.mtu = read_number(message, IFLA_MTU, 0),
		.peer_id = read_number(message, IFLA_LINK_NETNSID, -1),
		.peer_ifindex = read_number(message, IFLA_LINK, header->ifi_index),
	};
	link->kind = find_kind(netlink_text(netlink_find_nested(info, IFLA_INFO_KIND, 0)),
			       header->ifi_type, link->peer_id >= 0);
	g_strlcpy(link->name, netlink_text(netlink_find(message, sizeof(*header), IFLA_IFNAME, 0)),
		  sizeof(link->name));
}

struct link links_get(struct routes *routes, int ifindex)
{
	union netlink_request request;
	struct ifinfomsg *header = netlink_begin(&request, RTM_GETLINK, 0, sizeof(*header));
	struct link link = { LINK_UNKNOWN, ifindex };

	header->ifi_index = ifindex;
	if (!ifindex || routes_ask(routes, &request, read_link, &link) == -ENODEV)
		link.kind = LINK_MISSING;
	return link;
}

static void add_link(const struct nlmsghdr *message, void *links)
{
	struct link link;

	read_link(message, &link);
	g_array_append_val(links, link);
}

GArray *links_list(struct routes *routes)
{
	g_autoptr(GArray) links = g_array_new(FALSE, FALSE, sizeof(struct link));
	union netlink_request request;

	netlink_begin(&request, RTM_GETLINK, NLM_F_DUMP, sizeof(struct ifinfomsg));
	return routes_ask(routes, &request, add_link, links) < 0 ? NULL : g_steal_pointer(&links);
}

static void add_address(const struct nlmsghdr *message, void *addresses)
{
	const struct ifaddrmsg *header = mnl_nlmsg_get_payload(message);
	size_t size = ip_size(header->ifa_family);
	const struct nlattr *own = netlink_find(message, sizeof(*header), IFA_LOCAL, size);
	struct link_address address = { .ifindex = (int)header->ifa_index };

	own = own ? own : netlink_find(message, sizeof(*header), IFA_ADDRESS, size);
	if (!own || (header->ifa_family != AF_INET && header->ifa_family != AF_INET6))
		return;
	address.subnet =
		(struct subnet){ ip_from_bytes(header->ifa_family, mnl_attr_get_payload(own)),
				 header->ifa_prefixlen + 128 - 8 * (unsigned int)size };
	g_array_append_val(addresses, address);
}

GArray *links_list_addresses(struct routes *routes)
{
	GArray *addresses = g_array_new(FALSE, FALSE, sizeof(struct link_address));
	union netlink_request request;

	netlink_begin(&request, RTM_GETADDR, NLM_F_DUMP, sizeof(struct ifaddrmsg));
	routes_ask(routes, &request, add_address, addresses);
	return addresses;
}

struct search {
	int ifindex;
	GArray *remotes;
};

static void add_remote(const struct nlmsghdr *message, void *data)
{
	const struct ndmsg *header = mnl_nlmsg_get_payload(message);
	const struct nlattr *remote =
		netlink_find(message, sizeof(*header), NDA_DST, sizeof(struct in_addr));
	struct search *search = data;
	struct in6_addr ip;

	if (!remote || header->ndm_ifindex != search->ifindex)
		return;
	ip = ip_from_bytes(mnl_attr_get_payload_len(remote) < sizeof(ip) ? AF_INET : AF_INET6,
			   mnl_attr_get_payload(remote));
	g_array_append_val(search->remotes, ip);
}

GArray *links_list_remotes(struct routes *routes, int ifindex)
{
	struct search search = { ifindex, g_array_new(FALSE, FALSE, sizeof(struct in6_addr)) };
	union netlink_request request;
	struct ndmsg *header = netlink_begin(&request, RTM_GETNEIGH, NLM_F_DUMP, sizeof(*header));

	header->ndm_family = AF_BRIDGE;
	if (routes_ask(routes, &request, add_remote, &search) < 0)
		g_array_set_size(search.remotes, 0);
	return search.remotes;
}

static void read_hardware_address(const struct nlmsghdr *message, void *address)
{
	const struct nlattr *found =
		netlink_find(message, sizeof(struct ndmsg), NDA_LLADDR, ETH_ALEN);

	if (found)
		memcpy(address, mnl_attr_get_payload(found), ETH_ALEN);
}

/* A neighbour that is not known leaves the address 0, whose entry is for what VXLAN floods. */
bool links_find_remote(struct routes *routes, int ifindex, const struct in6_addr *neighbour,
		       struct in6_addr *remote)
{
	static const uint8_t unknown[ETH_ALEN];
	g_autoptr(GArray) found = g_array_new(FALSE, FALSE, sizeof(*remote));
	uint8_t hardware[ETH_ALEN] = { 0 };
	union netlink_request request;
	struct ndmsg *header = netlink_begin(&request, RTM_GETNEIGH, 0, sizeof(*header));

	*header = (struct ndmsg){ (uint8_t)ip_family(neighbour), .ndm_ifindex = ifindex };
	netlink_put_ip(&request, NDA_DST, neighbour);
	routes_ask(routes, &request, read_hardware_address, hardware);
	if (memcmp(hardware, unknown, ETH_ALEN) == 0)
		return false;
	header = netlink_begin(&request, RTM_GETNEIGH, 0, sizeof(*header));
	*header = (struct ndmsg){ AF_BRIDGE, .ndm_ifindex = ifindex, .ndm_flags = NTF_SELF };
	mnl_attr_put(&request.header, NDA_LLADDR, ETH_ALEN, hardware);
	routes_ask(routes, &request, add_remote, &(struct search){ ifindex, found });
	if (found->len)
		*remote = g_array_index(found, struct in6_addr, 0);
	return found->len;
}
