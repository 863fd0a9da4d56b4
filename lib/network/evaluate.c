/* Takes a flow's packets through netfilter's hooks, as each base chain would see them. */
#include "network/evaluate.h"

#include <linux/netfilter.h>
#include <linux/netfilter/nf_conntrack_common.h>
#include <linux/netfilter_ipv4.h>

/* The packets that stand for all of a flow's. */
enum stage { FIRST_REQUEST, FIRST_REPLY, LATER_REQUEST, LATER_REPLY, STAGES };

static bool is_reply(enum stage stage)
{
	return stage == FIRST_REPLY || stage == LATER_REPLY;
}

/* Such a chain hangs on a link or a bridge. We do not follow which, so every packet may meet it. */
static bool is_below_ip(const struct base_chain *chain)
{
	return chain->table.family == NFPROTO_NETDEV || chain->table.family == NFPROTO_BRIDGE ||
	       chain->hook == NF_INET_INGRESS;
}

static bool meets(const struct base_chain *chain, const struct tuple *flow, const struct path *path,
		  enum stage stage)
{
	int family = ip_family(&flow->peer.ip) == AF_INET ? NFPROTO_IPV4 : NFPROTO_IPV6;

	if (is_below_ip(chain))
		return true;
	if ((chain->table.family != family && chain->table.family != NFPROTO_INET) ||
	    (chain->is_nat && stage != FIRST_REQUEST))
		return false;
	if (path->inner)
		return chain->hook != NF_INET_LOCAL_IN && chain->hook != NF_INET_LOCAL_OUT;
	if (is_reply(stage))
		return chain->hook == NF_INET_PRE_ROUTING || chain->hook == NF_INET_LOCAL_IN;
	return chain->hook == NF_INET_LOCAL_OUT || chain->hook == NF_INET_POST_ROUTING;
}

/* Whether the chain sees the namespace's own address in place of the container's. */
static bool sees_masquerade(const struct base_chain *chain, enum stage stage)
{
	if (is_reply(stage))
		return chain->hook == NF_INET_PRE_ROUTING && chain->priority <= NF_IP_PRI_NAT_DST;
	return chain->hook == NF_INET_POST_ROUTING && !chain->is_nat &&
	       chain->priority > NF_IP_PRI_NAT_SRC;
}

static void make_packet(struct packet *packet, const struct base_chain *chain, struct tuple flow,
			const struct path *path, enum stage stage)
{
	static const struct link none;
	const struct link *inner = path->inner ? path->inner : &none;
	bool reply = is_reply(stage), is_own = !path->inner || sees_masquerade(chain, stage);
	uint8_t local_type = is_own ? RTN_LOCAL : RTN_UNICAST;

	if (path->inner && is_below_ip(chain) && chain->table.family != NFPROTO_BRIDGE)
		flow.local.ip = ip_any(ip_family(&flow.peer.ip));
	else if (path->inner && is_own && !is_below_ip(chain))
		flow.local.ip = path->source;
	packet_make(packet, &flow, reply, stage <= FIRST_REPLY);
	if (is_below_ip(chain))
		return;
	packet->in = reply ? path->outer : inner;
	packet->out = reply ? inner : path->outer;
	if (chain->hook == NF_INET_PRE_ROUTING)
		packet->out = &none;
	packet->source_type = reply ? RTN_UNICAST : local_type;
	packet->destination_type = reply ? local_type : RTN_UNICAST;
	if (chain->priority > NF_IP_PRI_CONNTRACK ||
	    (chain->hook != NF_INET_PRE_ROUTING && chain->hook != NF_INET_LOCAL_OUT))
		packet->state =
			NF_CT_STATE_BIT(stage == FIRST_REQUEST ? IP_CT_NEW : IP_CT_ESTABLISHED);
}

static unsigned int run_base_chain(struct ruleset *ruleset, const struct base_chain *chain,
				   const struct packet *packet)
{
	unsigned int outcomes = expression_run_chain(ruleset, &chain->table, chain->name, packet);

	if ((outcomes & MAY_RETURN) && chain->drops)
		outcomes |= MAY_BLOCK;
	if (outcomes != MAY_MASQUERADE)
		outcomes &= MAY_ALTER | MAY_BLOCK;
	return outcomes;
}

unsigned int evaluate_flow(struct ruleset *ruleset, const struct tuple *flow,
			   const struct path *path, bool is_new)
{
	const GArray *chains = ruleset_get_base_chains(ruleset);
	unsigned int outcomes = chains ? 0 : MAY_ALTER;
	struct packet packet;

	for (guint i = 0; chains && i < chains->len; i++) {
		const struct base_chain *chain = &g_array_index(chains, struct base_chain, i);

		for (enum stage stage = is_new ? FIRST_REQUEST : LATER_REQUEST; stage < STAGES;
		     stage++) {
			if (!meets(chain, flow, path, stage))
				continue;
			make_packet(&packet, chain, *flow, path, stage);
			outcomes |= run_base_chain(ruleset, chain, &packet);
		}
	}
	return outcomes;
}
