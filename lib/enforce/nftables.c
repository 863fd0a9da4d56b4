/*
 * Writes a container's deny rules as nftables rules of its own namespace. The tables have an owner,
 * so no process in the container can change or flush them. In nft's words they are:
 *
 *   inet, output:    ct direction original fib saddr type != local drop, and then as forward
 *   inet, forward:   accept loopback, replies, open TCP connections and neighbour discovery; then
 *                    a chain for each config, in which "allow" returns and "deny" refuses
 *   netdev, egress:  drop what the IP stack has not routed, but for ARP
 */
#include "enforce/nftables.h"

#include <errno.h>
#include <linux/if_ether.h>
#include <linux/netfilter.h>
#include <linux/netfilter/nf_conntrack_common.h>
#include <linux/netfilter/nf_conntrack_tuple_common.h>
#include <linux/netfilter/nf_tables.h>
#include <linux/netfilter/nfnetlink.h>
#include <linux/netfilter/nfnetlink_log.h>
#include <netinet/icmp6.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>

#include "network/routes.h"
#include "policy/rules.h"
#include "sys/netlink.h"

enum {
	BATCH_SIZE = 64 * 1024,
	LARGEST_MESSAGE = 4096,
	LOGGED_BYTES = 64,
	EGRESS_HOOK = 1, /* NF_NETDEV_EGRESS, from Linux 5.16 on */
	PRIORITY = -190, /* after connection tracking, and before NAT changes what was dialled */
	LISTENER_REPORT = 143,
};

#define JUDGE "judge"
#define REFUSE "refuse"

/* Rules are sent as they fill a batch, so the chains with a hook come last. */
struct writer {
	int fd, error;
	uint8_t family;
	uint16_t group;
	char table[sizeof(OUR_TABLE_PREFIX "65535")];
	char *batch;
	struct nlmsghdr *message; /* the last in the batch */
	struct nlattr *expressions, *expression, *data;
};

static void begin_message(struct writer *writer, uint16_t type)
{
	struct nfgenmsg *header;

	writer->message = mnl_nlmsg_put_header(
		writer->message ? mnl_nlmsg_get_payload_tail(writer->message) : writer->batch);
	writer->message->nlmsg_type = type;
	writer->message->nlmsg_flags = NLM_F_REQUEST | NLM_F_CREATE | NLM_F_APPEND;
	header = mnl_nlmsg_put_extra_header(writer->message, sizeof(*header));
	*header = (struct nfgenmsg){ writer->family, .res_id = htons(NFNL_SUBSYS_NFTABLES) };
}

static size_t measure(const struct writer *writer)
{
	return (size_t)((char *)mnl_nlmsg_get_payload_tail(writer->message) - writer->batch);
}

static void note_error(const struct nlmsghdr *message, void *data)
{
	int *error = data;

	if (message->nlmsg_type == NLMSG_ERROR && !*error)
		*error = *(const int *)mnl_nlmsg_get_payload(message);
}

static int send_batch(struct writer *writer)
{
	begin_message(writer, NFNL_MSG_BATCH_END);
	if (!writer->error && send(writer->fd, writer->batch, measure(writer), 0) < 0)
		writer->error = -errno;
	netlink_read_events(writer->fd, note_error, &writer->error);
	writer->message = NULL;
	memset(writer->batch, 0, BATCH_SIZE);
	return writer->error;
}

/* The first attribute of a table, a chain and a rule is the table's name. */
static void begin_object(struct writer *writer, uint16_t type)
{
	if (writer->message && measure(writer) > BATCH_SIZE - LARGEST_MESSAGE)
		send_batch(writer);
	if (!writer->message)
		begin_message(writer, NFNL_MSG_BATCH_BEGIN);
	begin_message(writer, NFNL_SUBSYS_NFTABLES << 8 | type);
	mnl_attr_put_strz(writer->message, NFTA_TABLE_NAME, writer->table);
}

static void put(const struct writer *writer, uint16_t type, uint32_t number)
{
	mnl_attr_put_u32(writer->message, type, htonl(number));
}

/* The socket's port is unique in the namespace, so its tables and its log go by that. */
static struct writer begin_table(int fd, uint8_t family)
{
	struct writer writer = { fd, .family = family, .batch = g_malloc0(BATCH_SIZE) };
	struct sockaddr_nl own = { 0 };

	getsockname(fd, (struct sockaddr *)&own, &(socklen_t){ sizeof(own) });
	writer.group = (uint16_t)(own.nl_pid | 0x8000);
	g_snprintf(writer.table, sizeof(writer.table), OUR_TABLE_PREFIX "%u", writer.group);
	begin_object(&writer, NFT_MSG_NEWTABLE);
	put(&writer, NFTA_TABLE_FLAGS, NFT_TABLE_F_OWNER);
	return writer;
}

static int end_table(struct writer *writer)
{
	send_batch(writer);
	g_free(writer->batch);
	return writer->error;
}

/* With a negative hook, it is a chain to jump to. */
static void add_chain(struct writer *writer, const char *name, int hook)
{
	struct nlattr *nest;

	begin_object(writer, NFT_MSG_NEWCHAIN);
	mnl_attr_put_strz(writer->message, NFTA_CHAIN_NAME, name);
	if (hook < 0)
		return;
	nest = mnl_attr_nest_start(writer->message, NFTA_CHAIN_HOOK);
	put(writer, NFTA_HOOK_HOOKNUM, (uint32_t)hook);
	put(writer, NFTA_HOOK_PRIORITY, (uint32_t)PRIORITY);
	if (writer->family == NFPROTO_NETDEV)
		mnl_attr_put_strz(writer->message, NFTA_HOOK_DEV, name);
	mnl_attr_nest_end(writer->message, nest);
}

static void begin_rule(struct writer *writer, const char *chain)
{
	begin_object(writer, NFT_MSG_NEWRULE);
	mnl_attr_put_strz(writer->message, NFTA_RULE_CHAIN, chain);
	writer->expressions = mnl_attr_nest_start(writer->message, NFTA_RULE_EXPRESSIONS);
	writer->expression = NULL;
}

static void end_expression(const struct writer *writer)
{
	if (!writer->expression)
		return;
	mnl_attr_nest_end(writer->message, writer->data);
	mnl_attr_nest_end(writer->message, writer->expression);
}

static void begin_expression(struct writer *writer, const char *name)
{
	end_expression(writer);
	writer->expression = mnl_attr_nest_start(writer->message, NFTA_LIST_ELEM);
	mnl_attr_put_strz(writer->message, NFTA_EXPR_NAME, name);
	writer->data = mnl_attr_nest_start(writer->message, NFTA_EXPR_DATA);
}

/* chain is the one to jump to, or NULL. */
static void end_rule(struct writer *writer, int code, const char *chain)
{
	struct nlattr *data, *verdict;

	begin_expression(writer, "immediate");
	put(writer, NFTA_IMMEDIATE_DREG, NFT_REG_VERDICT);
	data = mnl_attr_nest_start(writer->message, NFTA_IMMEDIATE_DATA);
	verdict = mnl_attr_nest_start(writer->message, NFTA_DATA_VERDICT);
	put(writer, NFTA_VERDICT_CODE, (uint32_t)code);
	if (chain)
		mnl_attr_put_strz(writer->message, NFTA_VERDICT_CHAIN, chain);
	mnl_attr_nest_end(writer->message, verdict);
	mnl_attr_nest_end(writer->message, data);
	end_expression(writer);
	mnl_attr_nest_end(writer->message, writer->expressions);
}

static void end_with_drop(struct writer *writer, const char *cause)
{
	begin_expression(writer, "log");
	mnl_attr_put_u16(writer->message, NFTA_LOG_GROUP, htons(writer->group));
	mnl_attr_put_strz(writer->message, NFTA_LOG_PREFIX, cause);
	put(writer, NFTA_LOG_SNAPLEN, LOGGED_BYTES);
	if (writer->family == NFPROTO_INET)
		end_rule(writer, NFT_GOTO, REFUSE);
	else
		end_rule(writer, NF_DROP, NULL);
}

/* "meta", "ct" and "fib" number these two attributes alike. */
static void load(struct writer *writer, const char *expression, uint32_t key)
{
	begin_expression(writer, expression);
	put(writer, NFTA_META_DREG, NFT_REG_1);
	put(writer, NFTA_META_KEY, key);
}

static void load_header(struct writer *writer, uint32_t base, size_t offset, size_t size)
{
	begin_expression(writer, "payload");
	put(writer, NFTA_PAYLOAD_DREG, NFT_REG_1);
	put(writer, NFTA_PAYLOAD_BASE, base);
	put(writer, NFTA_PAYLOAD_OFFSET, (uint32_t)offset);
	put(writer, NFTA_PAYLOAD_LEN, (uint32_t)size);
}

static void put_value(const struct writer *writer, uint16_t type, const void *bytes, size_t size)
{
	struct nlattr *nest = mnl_attr_nest_start(writer->message, type);

	mnl_attr_put(writer->message, NFTA_DATA_VALUE, size, bytes);
	mnl_attr_nest_end(writer->message, nest);
}

static void compare(struct writer *writer, uint32_t operation, const void *bytes, size_t size)
{
	begin_expression(writer, "cmp");
	put(writer, NFTA_CMP_SREG, NFT_REG_1);
	put(writer, NFTA_CMP_OP, operation);
	put_value(writer, NFTA_CMP_DATA, bytes, size);
}

static void match_byte(struct writer *writer, const char *expression, uint32_t key, uint8_t value)
{
	load(writer, expression, key);
	compare(writer, NFT_CMP_EQ, &value, sizeof(value));
}

static void match_word(struct writer *writer, uint32_t key, uint32_t value)
{
	load(writer, "meta", key);
	compare(writer, NFT_CMP_EQ, &value, sizeof(value));
}

static void match_between(struct writer *writer, uint32_t base, size_t offset, const void *first,
			  const void *last, size_t size)
{
	load_header(writer, base, offset, size);
	compare(writer, NFT_CMP_GTE, first, size);
	compare(writer, NFT_CMP_LTE, last, size);
}

static void match_ports(struct writer *writer, bool of_destination, struct port_range ports)
{
	match_between(writer, NFT_PAYLOAD_TRANSPORT_HEADER, of_destination ? sizeof(uint16_t) : 0,
		      &(uint16_t){ htons(ports.first) }, &(uint16_t){ htons(ports.last) },
		      sizeof(uint16_t));
}

static void match_destination(struct writer *writer, int family, const struct ip_range *range)
{
	size_t size = ip_size(family), skipped = sizeof(range->first) - size;

	match_byte(writer, "meta", NFT_META_NFPROTO,
		   family == AF_INET ? NFPROTO_IPV4 : NFPROTO_IPV6);
	match_between(writer, NFT_PAYLOAD_NETWORK_HEADER,
		      family == AF_INET ? offsetof(struct iphdr, daddr) :
					  offsetof(struct ip6_hdr, ip6_dst),
		      range->first.s6_addr + skipped, range->last.s6_addr + skipped, size);
}

static void add_clause(struct writer *writer, const char *chain, const struct clause *clause)
{
	static const uint8_t with_ports[] = { IPPROTO_TCP, IPPROTO_UDP, IPPROTO_SCTP };
	const struct rule *rule = &clause->rule;
	g_autofree char *cause = rule_describe(rule);

	for (size_t i = 0; i < (rule->ports.first ? G_N_ELEMENTS(with_ports) : 1); i++) {
		begin_rule(writer, chain);
		match_destination(writer, ip_family(&clause->range.first), &clause->range);
		if (rule->ports.first) {
			match_byte(writer, "meta", NFT_META_L4PROTO, with_ports[i]);
			match_ports(writer, true, rule->ports);
		}
		if (rule->allows)
			end_rule(writer, NFT_RETURN, NULL);
		else
			end_with_drop(writer, cause);
	}
}

/* Without the reset, a connect that we did not refuse ourselves would wait for minutes. */
static void add_refusal(struct writer *writer)
{
	add_chain(writer, REFUSE, -1);
	begin_rule(writer, REFUSE);
	match_byte(writer, "meta", NFT_META_L4PROTO, IPPROTO_TCP);
	begin_expression(writer, "reject");
	put(writer, NFTA_REJECT_TYPE, NFT_REJECT_TCP_RST);
	end_rule(writer, NF_DROP, NULL);

	begin_rule(writer, REFUSE);
	end_rule(writer, NF_DROP, NULL);
}

/* A packet that seemed to come from a denied address would make those to it count as replies. */
static void forbid_forgery(struct writer *writer, const char *chain)
{
	begin_rule(writer, chain);
	match_word(writer, NFT_META_OIF, LOOPBACK_IFINDEX);
	match_ports(writer, false, (struct port_range){ FIRST_SOURCE_PORT, LAST_SOURCE_PORT });
	end_rule(writer, NF_ACCEPT, NULL);

	begin_rule(writer, chain);
	match_byte(writer, "ct", NFT_CT_DIRECTION, IP_CT_DIR_ORIGINAL);
	load(writer, "fib", NFT_FIB_RESULT_ADDRTYPE);
	put(writer, NFTA_FIB_FLAGS, NFTA_FIB_F_SADDR);
	compare(writer, NFT_CMP_NEQ, &(uint32_t){ RTN_LOCAL }, sizeof(uint32_t));
	end_with_drop(writer, "a forged source address");
}

static void accept_icmpv6(struct writer *writer, const char *chain, uint8_t first, uint8_t last)
{
	begin_rule(writer, chain);
	match_byte(writer, "meta", NFT_META_NFPROTO, NFPROTO_IPV6);
	match_byte(writer, "meta", NFT_META_L4PROTO, IPPROTO_ICMPV6);
	match_between(writer, NFT_PAYLOAD_TRANSPORT_HEADER, 0, &first, &last, sizeof(first));
	end_rule(writer, NF_ACCEPT, NULL);
}

static void add_exceptions(struct writer *writer, const char *chain, uint32_t mark)
{
	begin_rule(writer, chain);
	match_word(writer, NFT_META_OIF, LOOPBACK_IFINDEX);
	end_rule(writer, NF_ACCEPT, NULL);

	begin_rule(writer, chain);
	match_byte(writer, "ct", NFT_CT_DIRECTION, IP_CT_DIR_REPLY);
	end_rule(writer, NF_ACCEPT, NULL);

	begin_rule(writer, chain);
	match_byte(writer, "meta", NFT_META_L4PROTO, IPPROTO_TCP);
	load(writer, "ct", NFT_CT_STATUS);
	begin_expression(writer, "bitwise");
	put(writer, NFTA_BITWISE_SREG, NFT_REG_1);
	put(writer, NFTA_BITWISE_DREG, NFT_REG_1);
	put(writer, NFTA_BITWISE_LEN, sizeof(uint32_t));
	put_value(writer, NFTA_BITWISE_MASK, &(uint32_t){ IPS_CONFIRMED }, sizeof(uint32_t));
	put_value(writer, NFTA_BITWISE_XOR, &(uint32_t){ 0 }, sizeof(uint32_t));
	compare(writer, NFT_CMP_NEQ, &(uint32_t){ 0 }, sizeof(uint32_t));
	end_rule(writer, NF_ACCEPT, NULL);

	begin_rule(writer, chain);
	match_byte(writer, "meta", NFT_META_L4PROTO, IPPROTO_TCP);
	match_word(writer, NFT_META_MARK, mark);
	end_rule(writer, NF_ACCEPT, NULL);

	accept_icmpv6(writer, chain, MLD_LISTENER_QUERY, ND_NEIGHBOR_ADVERT);
	accept_icmpv6(writer, chain, LISTENER_REPORT, LISTENER_REPORT);
}

/* A stack would open an IPv4 connection for a packet of IPv6 with such a destination. */
static void forbid_mapped(struct writer *writer, const char *chain)
{
	struct ip_range mapped = subnet_to_range(&(struct subnet){ ip_any(AF_INET), 96 });

	begin_rule(writer, chain);
	match_destination(writer, AF_INET6, &mapped);
	end_with_drop(writer, "an IPv4 address in a packet of IPv6");
}

static int open_log(int fd, uint16_t group)
{
	union netlink_request request;
	struct nfgenmsg *header = netlink_begin(&request, NFNL_SUBSYS_ULOG << 8 | NFULNL_MSG_CONFIG,
						NLM_F_ACK, sizeof(*header));

	header->res_id = htons(group);
	mnl_attr_put_u8(&request.header, NFULA_CFG_CMD, NFULNL_CFG_CMD_BIND);
	mnl_attr_put_u32(&request.header, NFULA_CFG_QTHRESH, htonl(1));
	return netlink_ask(fd, &request, NULL, NULL);
}

int nftables_load_rules(int fd, const GPtrArray *layers, uint32_t mark)
{
	struct writer writer = begin_table(fd, NFPROTO_INET);

	add_refusal(&writer);
	add_chain(&writer, JUDGE, -1);
	add_exceptions(&writer, JUDGE, mark);
	forbid_mapped(&writer, JUDGE);
	for (guint i = 0; i < layers->len; i++) {
		g_autofree char *chain = g_strdup_printf("rules%u", i);
		const GArray *clauses = layers->pdata[i];

		add_chain(&writer, chain, -1);
		for (guint k = 0; k < clauses->len; k++)
			add_clause(&writer, chain, &g_array_index(clauses, struct clause, k));
		begin_rule(&writer, JUDGE);
		end_rule(&writer, NFT_JUMP, chain);
	}
	add_chain(&writer, "output", NF_INET_LOCAL_OUT);
	add_chain(&writer, "forward", NF_INET_FORWARD);
	forbid_forgery(&writer, "output");
	for (int i = 0; i < 2; i++) {
		begin_rule(&writer, i ? "forward" : "output");
		end_rule(&writer, NFT_JUMP, JUDGE);
	}
	return end_table(&writer) < 0 ? writer.error : open_log(fd, writer.group);
}

/* Only a packet that has been routed has a realm to load. */
int nftables_guard_links(int fd, const GPtrArray *links)
{
	struct writer writer = begin_table(fd, NFPROTO_NETDEV);

	for (guint i = 0; i < links->len; i++) {
		add_chain(&writer, links->pdata[i], EGRESS_HOOK);
		begin_rule(&writer, links->pdata[i]);
		load(&writer, "meta", NFT_META_RTCLASSID);
		end_rule(&writer, NF_ACCEPT, NULL);

		begin_rule(&writer, links->pdata[i]);
		load_header(&writer, NFT_PAYLOAD_LL_HEADER, offsetof(struct ethhdr, h_proto),
			    sizeof(uint16_t));
		compare(&writer, NFT_CMP_EQ, &(uint16_t){ htons(ETH_P_ARP) }, sizeof(uint16_t));
		end_rule(&writer, NF_ACCEPT, NULL);

		begin_rule(&writer, links->pdata[i]);
		end_with_drop(&writer, "a packet socket under deny rules");
	}
	return end_table(&writer);
}

bool nftables_read_refusal(const struct nlmsghdr *message, struct b4ns_connection *refusal)
{
	const struct nlattr *payload =
		netlink_find(message, sizeof(struct nfgenmsg), NFULA_PAYLOAD, 0);
	union {
		struct iphdr v4;
		struct ip6_hdr v6;
		uint8_t bytes[2 * LOGGED_BYTES];
	} packet = { .bytes = { 0 } };
	const uint8_t *ports;
	bool v6;

	if (message->nlmsg_type != (NFNL_SUBSYS_ULOG << 8 | NFULNL_MSG_PACKET) || !payload)
		return false;
	memcpy(&packet, mnl_attr_get_payload(payload),
	       MIN(mnl_attr_get_payload_len(payload), LOGGED_BYTES));
	v6 = packet.v4.version == 6;
	ports = packet.bytes + (v6 ? sizeof(packet.v6) : packet.v4.ihl * sizeof(uint32_t));
	*refusal = (struct b4ns_connection){
		B4NS_OUTCOME_REFUSED,
		netlink_text(netlink_find(message, sizeof(struct nfgenmsg), NFULA_PREFIX, 0))
	};
	if (!v6 && packet.v4.version != 4)
		return true;
	refusal->protocol = v6 ? packet.v6.ip6_nxt : packet.v4.protocol;
	refusal->local.ip = v6 ? packet.v6.ip6_src : ip_from_bytes(AF_INET, &packet.v4.saddr);
	refusal->peer.ip = v6 ? packet.v6.ip6_dst : ip_from_bytes(AF_INET, &packet.v4.daddr);
	if (refusal->protocol == IPPROTO_TCP || refusal->protocol == IPPROTO_UDP) {
		refusal->local.port = (uint16_t)(ports[0] << 8 | ports[1]);
		refusal->peer.port = (uint16_t)(ports[2] << 8 | ports[3]);
	}
	return true;
}
