/*
 * Whether a container has packet filter rules of its own. Any rule counts, since switched traffic
 * would skip address translation and marking just as it would skip a drop.
 */
#include "network/firewall.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/ip.h>

#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>
#include <linux/netfilter/nfnetlink.h>

#include "sys/fd.h"
#include "sys/netlink.h"

/* Legacy iptables announces nothing, but lists the tables that a namespace has ever used. */
static const char *const legacy_lists[LEGACY_FAMILIES] = {
	"/proc/self/net/ip_tables_names",
	"/proc/self/net/ip6_tables_names",
};

enum { LOOK_EVERY_US = 50 * 1000, DOCKERS_DNS = 0x7f00000b };

struct firewall {
	struct firewall_fds fds;
	struct watch *watch;
	bool known, has_nftables, has_legacy;
	gint64 next_look; /* at legacy iptables */
	timer_fn changed;
	void *data;
};

void firewall_open(struct firewall_fds *fds)
{
	fds->queries = netlink_open(NETLINK_NETFILTER, 0);
	fds->events = netlink_open(NETLINK_NETFILTER, NETLINK_GROUP(NFNLGRP_NFTABLES));
	for (size_t i = 0; i < LEGACY_FAMILIES; i++)
		fds->legacy[i] = or_errno(open(legacy_lists[i], O_RDONLY | O_CLOEXEC));
}

static void hear_change(void *data, G_GNUC_UNUSED uint32_t events)
{
	struct firewall *firewall = data;

	netlink_drain(firewall->fds.events);
	firewall->known = false;
	firewall->changed(firewall->data);
}

struct firewall *firewall_new(struct loop *loop, const struct firewall_fds *fds, timer_fn changed,
			      void *data)
{
	struct firewall *firewall = g_new(struct firewall, 1);

	*firewall = (struct firewall){ .fds = *fds, .changed = changed, .data = data };
	if (fds->events >= 0)
		firewall->watch =
			watch_new(loop, WATCH_EVENTS, fds->events, EPOLLIN, hear_change, firewall);
	return firewall;
}

void firewall_free(struct firewall *firewall)
{
	watch_free(firewall->watch);
	fd_clear(&firewall->fds.queries);
	fd_clear(&firewall->fds.events);
	for (size_t i = 0; i < LEGACY_FAMILIES; i++)
		fd_clear(&firewall->fds.legacy[i]);
	g_free(firewall);
}

static const struct nlattr *find_nested(const struct nlattr *nest, uint16_t type, size_t size)
{
	const struct nlattr *item;

	if (!nest)
		return NULL;
	mnl_attr_for_each_nested(item, nest)
		if (mnl_attr_get_type(item) == type && mnl_attr_get_payload_len(item) >= size)
			return item;
	return NULL;
}

static uint32_t number_in(const struct nlattr *nest, uint16_t type)
{
	const struct nlattr *found = find_nested(nest, type, sizeof(uint32_t));

	return found ? ntohl(mnl_attr_get_u32(found)) : UINT32_MAX;
}

/* The settings of an expression, if it is of this kind. */
static const struct nlattr *as_kind(const struct nlattr *expression, const char *kind)
{
	const struct nlattr *name = find_nested(expression, NFTA_EXPR_NAME, 1);

	return name && g_str_equal(mnl_attr_get_str(name), kind) ?
		       find_nested(expression, NFTA_EXPR_DATA, 0) :
		       NULL;
}

/* Whether these two compare a packet's source or destination with 127.0.0.11. */
static bool selects_dockers_dns(const struct nlattr *first, const struct nlattr *second)
{
	const struct nlattr *load = as_kind(first, "payload"), *compare = as_kind(second, "cmp");
	uint32_t offset = number_in(load, NFTA_PAYLOAD_OFFSET);

	return number_in(load, NFTA_PAYLOAD_BASE) == NFT_PAYLOAD_NETWORK_HEADER &&
	       (offset == offsetof(struct iphdr, saddr) ||
		offset == offsetof(struct iphdr, daddr)) &&
	       number_in(compare, NFTA_CMP_OP) == NFT_CMP_EQ &&
	       number_in(find_nested(compare, NFTA_CMP_DATA, 0), NFTA_DATA_VALUE) == DOCKERS_DNS;
}

/* Docker puts rules into each container for its DNS server, which is never switched. */
static void read_rule(const struct nlmsghdr *message, void *data)
{
	const struct nfgenmsg *header = mnl_nlmsg_get_payload(message);
	const struct nlattr *list =
		netlink_find(message, sizeof(*header), NFTA_RULE_EXPRESSIONS, 0);
	const struct nlattr *item, *previous = NULL;

	if (list && header->nfgen_family == NFPROTO_IPV4) {
		mnl_attr_for_each_nested(item, list) {
			if (selects_dockers_dns(previous, item))
				return;
			previous = item;
		}
	}
	*(bool *)data = true;
}

static void read_chain(const struct nlmsghdr *message, void *data)
{
	const struct nlattr *policy =
		netlink_find(message, sizeof(struct nfgenmsg), NFTA_CHAIN_POLICY, sizeof(uint32_t));

	*(bool *)data |= policy && ntohl(mnl_attr_get_u32(policy)) != NF_ACCEPT;
}

static bool dump_finds(const struct firewall *firewall, uint16_t type, netlink_fn read)
{
	union netlink_request request;
	bool found = false;
	int result;

	netlink_begin(&request, NFNL_SUBSYS_NFTABLES << 8 | type, NLM_F_DUMP,
		      sizeof(struct nfgenmsg));
	result = netlink_ask(firewall->fds.queries, &request, read, &found);
	/* EINVAL is from a kernel without nftables. */
	return found || (result < 0 && result != -EINVAL);
}

static bool has_nftables(const struct firewall *firewall)
{
	if (firewall->fds.queries == -EPROTONOSUPPORT)
		return false;
	return !firewall->watch || dump_finds(firewall, NFT_MSG_GETCHAIN, read_chain) ||
	       dump_finds(firewall, NFT_MSG_GETRULE, read_rule);
}

bool firewall_has_rules(struct firewall *firewall)
{
	if (!firewall->known)
		firewall->has_nftables = has_nftables(firewall);
	firewall->known = true;
	return firewall->has_nftables || firewall->has_legacy;
}

bool firewall_look(struct firewall *firewall, bool now)
{
	bool complete = firewall->watch || firewall->fds.queries == -EPROTONOSUPPORT;
	gint64 time = g_get_monotonic_time();
	char first;

	if (!now && time < firewall->next_look)
		return true;
	firewall->next_look = time + LOOK_EVERY_US;
	for (size_t i = 0; i < LEGACY_FAMILIES; i++) {
		int fd = firewall->fds.legacy[i];

		firewall->has_legacy |= fd >= 0 && pread(fd, &first, 1, 0) > 0;
		complete &= fd != -EMFILE && (fd != -ENOENT || access(legacy_lists[i], F_OK) < 0);
	}
	return complete;
}
