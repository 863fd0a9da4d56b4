/* Asks the connection tracker, which knows where a load balancer has sent a connection. */
#include "network/conntrack.h"

#include <linux/netfilter/nfnetlink.h>
#include <linux/netfilter/nfnetlink_conntrack.h>

#include "sys/netlink.h"

static void read_end(const struct nlattr *tuple, bool is_source, struct address *end)
{
	bool ipv4 = ip_family(&end->ip) == AF_INET;
	const struct nlattr *ip =
		netlink_find_nested(netlink_find_nested(tuple, CTA_TUPLE_IP, 0),
				    (ipv4 ? CTA_IP_V4_SRC : CTA_IP_V6_SRC) + !is_source,
				    ipv4 ? sizeof(struct in_addr) : sizeof(struct in6_addr));
	const struct nlattr *port =
		netlink_find_nested(netlink_find_nested(tuple, CTA_TUPLE_PROTO, 0),
				    CTA_PROTO_SRC_PORT + !is_source, sizeof(uint16_t));

	if (ip && port)
		*end = (struct address){ ip_from_bytes(ip_family(&end->ip),
						       mnl_attr_get_payload(ip)),
					 ntohs(mnl_attr_get_u16(port)) };
}

static void read_reply(const struct nlmsghdr *message, void *data)
{
	const struct nlattr *reply =
		netlink_find(message, sizeof(struct nfgenmsg), CTA_TUPLE_REPLY, 0);
	struct tuple *flow = data;

	read_end(reply, true, &flow->peer);
	read_end(reply, false, &flow->local);
}

void conntrack_translate(int queries, struct tuple *flow)
{
	union netlink_request request;
	struct nlmsghdr *message = &request.header;
	struct nfgenmsg *header = netlink_begin(
		&request, NFNL_SUBSYS_CTNETLINK << 8 | IPCTNL_MSG_CT_GET, 0, sizeof(*header));
	bool ipv4 = ip_family(&flow->peer.ip) == AF_INET;
	struct nlattr *tuple = mnl_attr_nest_start(message, CTA_TUPLE_ORIG);
	struct nlattr *part = mnl_attr_nest_start(message, CTA_TUPLE_IP);

	header->nfgen_family = (uint8_t)ip_family(&flow->peer.ip);
	netlink_put_ip(&request, ipv4 ? CTA_IP_V4_SRC : CTA_IP_V6_SRC, &flow->local.ip);
	netlink_put_ip(&request, ipv4 ? CTA_IP_V4_DST : CTA_IP_V6_DST, &flow->peer.ip);
	mnl_attr_nest_end(message, part);
	part = mnl_attr_nest_start(message, CTA_TUPLE_PROTO);
	mnl_attr_put_u8(message, CTA_PROTO_NUM, IPPROTO_TCP);
	mnl_attr_put_u16(message, CTA_PROTO_SRC_PORT, htons(flow->local.port));
	mnl_attr_put_u16(message, CTA_PROTO_DST_PORT, htons(flow->peer.port));
	mnl_attr_nest_end(message, part);
	mnl_attr_nest_end(message, tuple);
	netlink_ask(queries, &request, read_reply, flow);
}
