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
	    (chain->is_nat && (stage != FIRST_REQUEST || path->dialled.port)))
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

/* The same for the address that a client from outside has dialled. */
static bool sees_dialled(const struct base_chain *chain, enum stage stage)
{
	if (is_reply(stage))
		return chain->hook == NF_INET_POST_ROUTING && chain->priority > NF_IP_PRI_NAT_SRC;
	return chain->hook == NF_INET_PRE_ROUTING && chain->priority <= NF_IP_PRI_NAT_DST;
}

static void make_packet(struct packet *packet, const struct base_chain *chain, struct tuple flow,
			const struct path *path, enum stage stage)
{
	static const struct link none;
	const struct link *inner = path->inner ? path->inner : &none;
	bool reply = is_reply(stage), inbound = path->dialled.port;
	bool is_own = !path->inner || (!inbound && sees_masquerade(chain, stage));
	bool as_dialled = inbound && sees_dialled(chain, stage);
	uint8_t local_type = is_own ? RTN_LOCAL : RTN_UNICAST;
	uint8_t peer_type = as_dialled ? RTN_LOCAL : RTN_UNICAST;

	if (inbound && is_below_ip(chain))
		flow.peer = (struct address){ ip_any(ip_family(&flow.peer.ip)) };
	else if (as_dialled)
		flow.peer = path->dialled;
	else if (path->inner && is_below_ip(chain) && chain->table.family != NFPROTO_BRIDGE)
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
	packet->source_type = reply ? peer_type : local_type;
	packet->destination_type = reply ? local_type : peer_type;
	packet->is_translated = inbound && !(as_dialled && stage == FIRST_REQUEST);
	packet->is_routed = chain->hook == NF_INET_FORWARD || chain->hook == NF_INET_POST_ROUTING;
	if (chain->priority > NF_IP_PRI_CONNTRACK ||
	    (chain->hook != NF_INET_PRE_ROUTING && chain->hook != NF_INET_LOCAL_OUT))
		packet->state =
			NF_CT_STATE_BIT(stage == FIRST_REQUEST ? IP_CT_NEW : IP_CT_ESTABLISHED);
}

static unsigned int run_base_chain(struct ruleset *ruleset, const struct base_chain *chain,
				   struct packet *packet)
{
	unsigned int outcomes = expression_run_chain(ruleset, &chain->table, chain->name, packet);

	if ((outcomes & MAY_RETURN) && chain->drops)
		outcomes |= MAY_BLOCK;
	if (outcomes != MAY_MASQUERADE)
		outcomes &= MAY_ALTER | MAY_BLOCK;
	return outcomes;
}

/*
 * We do not follow the order of the chains. So a bit of the mark that one of them may leave changed
 * is unknown to all, and they are run again until there is no new such bit.
 */
static unsigned int run_stage(struct ruleset *ruleset, const GArray *chains,
			      const struct tuple *flow, const struct path *path, enum stage stage)
{
	uint32_t known = UINT32_MAX, known_before;
	unsigned int outcomes;
	struct packet packet;

	do {
		known_before = known;
		outcomes = 0;
		for (guint i = 0; i < chains->len; i++) {
			const struct base_chain *chain =
				&g_array_index(chains, struct base_chain, i);

			if (!meets(chain, flow, path, stage))
				continue;
			make_packet(&packet, chain, *flow, path, stage);
			packet.mark.known = known_before;
			outcomes |= run_base_chain(ruleset, chain, &packet);
			known &= packet.mark.known;
		}
	} while (known != known_before);
	return outcomes;
}

unsigned int evaluate_flow(struct ruleset *ruleset, const struct tuple *flow,
			   const struct path *path, bool is_new)
{
	const GArray *chains = ruleset_get_base_chains(ruleset);
	unsigned int outcomes = chains ? 0 : MAY_ALTER;

	for (enum stage stage = is_new ? FIRST_REQUEST : LATER_REQUEST; chains && stage < STAGES;
	     stage++)
		outcomes |= run_stage(ruleset, chains, flow, path, stage);
	return outcomes;
}
