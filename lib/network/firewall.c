/* One namespace's packet filters, followed as they change: nftables, legacy iptables and IPsec. */
#include "network/firewall.h"

#include <netinet/in.h>
#include <netinet/ip.h>

#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>
#include <linux/netfilter/nfnetlink.h>
#include <linux/xfrm.h>

#include "network/conntrack.h"
#include "network/ipsec.h"
#include "sys/fd.h"
#include "sys/namespace.h"
#include "sys/netlink.h"

enum { LOOK_EVERY_US = 50 * 1000, DOCKERS_DNS = 0x7f00000b };

struct firewall {
	struct loop *loop;
	struct legacy_looks *looks;
	int namespace;
	struct firewall_fds fds;
	struct watch *watches[FIREWALL_PROTOCOLS];
	struct ruleset *ruleset; /* what has been read since the last change, or NULL */
	bool known, has_rules, has_legacy;
	gint64 last_look; /* at legacy iptables */
	timer_fn changed;
	void *data;
};

int firewall_open(void *data)
{
	struct firewall_fds *fds = data;

	fds->queries[NFTABLES] = netlink_open(NETLINK_NETFILTER, 0);
	fds->events[NFTABLES] = netlink_open(NETLINK_NETFILTER, NETLINK_GROUP(NFNLGRP_NFTABLES));
	fds->queries[IPSEC] = netlink_open(NETLINK_XFRM, 0);
	fds->events[IPSEC] = netlink_open(NETLINK_XFRM, NETLINK_GROUP(XFRMNLGRP_POLICY));
	legacy_open(&fds->legacy);
	return 0;
}

static void forget(struct firewall *firewall)
{
	g_clear_pointer(&firewall->ruleset, ruleset_free);
	firewall->known = false;
	firewall->changed(firewall->data);
}

static void hear_change(void *data, G_GNUC_UNUSED uint32_t events)
{
	struct firewall *firewall = data;

	for (size_t i = 0; i < FIREWALL_PROTOCOLS; i++)
		netlink_drain(firewall->fds.events[i]);
	forget(firewall);
}

static void take_fds(struct firewall *firewall, const struct firewall_fds *fds)
{
	firewall->fds = *fds;
	for (size_t i = 0; i < FIREWALL_PROTOCOLS; i++)
		if (fds->events[i] >= 0)
			firewall->watches[i] =
				watch_new(firewall->loop, WATCH_EVENTS, fds->events[i], EPOLLIN,
					  hear_change, firewall);
}

static void close_fds(struct firewall *firewall)
{
	for (size_t i = 0; i < FIREWALL_PROTOCOLS; i++) {
		g_clear_pointer(&firewall->watches[i], watch_free);
		fd_clear(&firewall->fds.queries[i]);
		fd_clear(&firewall->fds.events[i]);
	}
	legacy_close(&firewall->fds.legacy);
}

struct firewall *firewall_new(struct loop *loop, struct legacy_looks *looks, int namespace,
			      const struct firewall_fds *fds, timer_fn changed, void *data)
{
	struct firewall *firewall = g_new(struct firewall, 1);

	*firewall = (struct firewall){ loop, looks, namespace, .changed = changed, .data = data };
	take_fds(firewall, fds);
	return firewall;
}

void firewall_free(struct firewall *firewall)
{
	g_clear_pointer(&firewall->ruleset, ruleset_free);
	close_fds(firewall);
	g_free(firewall);
}

static bool kernel_lacks(const struct firewall *firewall, size_t protocol)
{
	return firewall->fds.queries[protocol] == -EPROTONOSUPPORT;
}

static bool is_followed(const struct firewall *firewall, size_t protocol)
{
	return firewall->watches[protocol] && firewall->fds.queries[protocol] >= 0;
}

static bool has_all_fds(const struct firewall *firewall)
{
	bool complete = legacy_is_complete(&firewall->fds.legacy);

	for (size_t i = 0; i < FIREWALL_PROTOCOLS; i++)
		complete &= is_followed(firewall, i) || kernel_lacks(firewall, i);
	return complete;
}

void firewall_look(struct firewall *firewall, bool now)
{
	gint64 since = g_get_monotonic_time() - (now ? 0 : LOOK_EVERY_US);
	struct firewall_fds fresh;

	if (firewall->has_legacy || firewall->last_look > since)
		return;
	firewall->last_look = since;
	if (!has_all_fds(firewall) &&
	    namespace_run(firewall->namespace, firewall_open, &fresh, sizeof(fresh)) == 0) {
		close_fds(firewall);
		take_fds(firewall, &fresh);
		forget(firewall);
	}
	firewall->has_legacy =
		legacy_is_used(&firewall->fds.legacy, firewall->looks, &firewall->last_look);
	if (firewall->has_legacy)
		forget(firewall);
}

/* The settings of an expression, if it is of this kind. */
static const struct nlattr *as_kind(const struct nlattr *expression, const char *kind)
{
	const struct nlattr *name = netlink_find_nested(expression, NFTA_EXPR_NAME, 1);

	return name && g_str_equal(mnl_attr_get_str(name), kind) ?
		       netlink_find_nested(expression, NFTA_EXPR_DATA, 0) :
		       NULL;
}

/* Whether these two compare a packet's source or destination with 127.0.0.11. */
static bool selects_dockers_dns(const struct nlattr *first, const struct nlattr *second)
{
	const struct nlattr *load = as_kind(first, "payload"), *compare = as_kind(second, "cmp");
	uint32_t offset = netlink_number(load, NFTA_PAYLOAD_OFFSET, UINT32_MAX);

	return netlink_number(load, NFTA_PAYLOAD_BASE, UINT32_MAX) == NFT_PAYLOAD_NETWORK_HEADER &&
	       (offset == offsetof(struct iphdr, saddr) ||
		offset == offsetof(struct iphdr, daddr)) &&
	       netlink_number(compare, NFTA_CMP_OP, UINT32_MAX) == NFT_CMP_EQ &&
	       netlink_number(netlink_find_nested(compare, NFTA_CMP_DATA, 0), NFTA_DATA_VALUE,
			      UINT32_MAX) == DOCKERS_DNS;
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
	result = netlink_ask(firewall->fds.queries[NFTABLES], &request, read, &found);
	/* EINVAL is from a kernel without nftables. */
	return found || (result < 0 && result != -EINVAL);
}

static bool has_nftables(const struct firewall *firewall)
{
	return !kernel_lacks(firewall, NFTABLES) &&
	       (!is_followed(firewall, NFTABLES) ||
		dump_finds(firewall, NFT_MSG_GETCHAIN, read_chain) ||
		dump_finds(firewall, NFT_MSG_GETRULE, read_rule));
}

bool firewall_has_legacy(const struct firewall *firewall)
{
	return firewall->has_legacy;
}

bool firewall_has_ipsec(const struct firewall *firewall, const struct in6_addr *ip)
{
	return !kernel_lacks(firewall, IPSEC) &&
	       (!is_followed(firewall, IPSEC) || ipsec_covers(firewall->fds.queries[IPSEC], ip));
}

bool firewall_has_rules(struct firewall *firewall)
{
	if (!firewall->known)
		firewall->has_rules = firewall->has_legacy || has_nftables(firewall) ||
				      firewall_has_ipsec(firewall, NULL);
	firewall->known = true;
	return firewall->has_rules;
}

unsigned int firewall_evaluate(struct firewall *firewall, const struct tuple *flow,
			       const struct path *path, bool is_new)
{
	unsigned int unseen = firewall->has_legacy ? MAY_ALTER : 0;

	if (kernel_lacks(firewall, NFTABLES))
		return unseen;
	if (!is_followed(firewall, NFTABLES))
		return MAY_ALTER;
	if (!firewall->ruleset)
		firewall->ruleset = ruleset_new(firewall->fds.queries[NFTABLES]);
	return unseen | evaluate_flow(firewall->ruleset, flow, path, is_new);
}

bool firewall_is_unsteady(const struct firewall *firewall)
{
	return firewall->ruleset && ruleset_has_used_ipset(firewall->ruleset);
}

void firewall_translate(const struct firewall *firewall, struct tuple *flow)
{
	conntrack_translate(firewall->fds.queries[NFTABLES], flow);
}
