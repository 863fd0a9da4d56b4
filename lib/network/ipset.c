/* Looks an address up in an IP set, where controllers of network policy keep their pods. */
#include "network/ipset.h"

#include <linux/netfilter/ipset/ip_set.h>
#include <linux/netfilter/nfnetlink.h>

static void begin(union netlink_request *request, uint16_t command, uint16_t flags)
{
	netlink_begin(request, NFNL_SUBSYS_IPSET << 8 | command, flags, sizeof(struct nfgenmsg));
	mnl_attr_put_u8(&request->header, IPSET_ATTR_PROTOCOL, IPSET_PROTOCOL);
}

static void read_name(const struct nlmsghdr *message, void *name)
{
	g_strlcpy(
		name,
		netlink_text(netlink_find(message, sizeof(struct nfgenmsg), IPSET_ATTR_SETNAME, 0)),
		IPSET_MAXNAMELEN);
}

static void read_type(const struct nlmsghdr *message, void *is_plain)
{
	const char *type = netlink_text(
		netlink_find(message, sizeof(struct nfgenmsg), IPSET_ATTR_TYPENAME, 0));

	*(bool *)is_plain = g_str_equal(type, "hash:ip") || g_str_equal(type, "hash:net");
}

/* For a set of another type the kernel would say "no", where it means that it cannot tell. */
enum truth ipset_has(int queries, uint16_t index, const struct in6_addr *ip)
{
	char name[IPSET_MAXNAMELEN] = "";
	union netlink_request request;
	struct nlattr *data, *address;
	bool is_plain = false;
	int result;

	begin(&request, IPSET_CMD_GET_BYINDEX, 0);
	mnl_attr_put_u16(&request.header, IPSET_ATTR_INDEX | NLA_F_NET_BYTEORDER, htons(index));
	netlink_ask(queries, &request, read_name, name);
	begin(&request, IPSET_CMD_HEADER, 0);
	mnl_attr_put_strz(&request.header, IPSET_ATTR_SETNAME, name);
	netlink_ask(queries, &request, read_type, &is_plain);
	if (!is_plain)
		return MAYBE;
	begin(&request, IPSET_CMD_TEST, NLM_F_ACK);
	mnl_attr_put_strz(&request.header, IPSET_ATTR_SETNAME, name);
	data = mnl_attr_nest_start(&request.header, IPSET_ATTR_DATA);
	address = mnl_attr_nest_start(&request.header, IPSET_ATTR_IP);
	netlink_put_ip(
		&request,
		(ip_family(ip) == AF_INET ? IPSET_ATTR_IPADDR_IPV4 : IPSET_ATTR_IPADDR_IPV6) |
			NLA_F_NET_BYTEORDER,
		ip);
	mnl_attr_nest_end(&request.header, address);
	mnl_attr_nest_end(&request.header, data);
	result = netlink_ask(queries, &request, NULL, NULL);
	return result == 0 ? YES : result == -IPSET_ERR_EXIST ? NO : MAYBE;
}
