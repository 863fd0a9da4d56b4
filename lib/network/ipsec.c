/* IPsec policies. They take a packet after routing, so no route or link shows them. */
#include "network/ipsec.h"

#include <linux/xfrm.h>
#include <string.h>

struct search {
	const struct tuple *flow;
	bool found;
};

/* What is not known of the end counts as selected. */
static bool selects_end(const struct xfrm_selector *selector, bool is_destination,
			const struct address *end)
{
	struct subnet subnet = {
		ip_from_bytes(selector->family,
			      is_destination ? &selector->daddr : &selector->saddr),
		(is_destination ? selector->prefixlen_d : selector->prefixlen_s) +
			(selector->family == AF_INET ? 96U : 0U),
	};
	uint16_t port = is_destination ? selector->dport : selector->sport;
	uint16_t mask = is_destination ? selector->dport_mask : selector->sport_mask;

	return (ip_is_any(&end->ip) || subnet_contains(&subnet, &end->ip)) &&
	       (!end->port || !((htons(end->port) ^ port) & mask));
}

static void read_policy(const struct nlmsghdr *message, void *data)
{
	struct search *search = data;
	const struct tuple *flow = search->flow;
	struct xfrm_userpolicy_info policy;
	bool is_out;

	memcpy(&policy, mnl_nlmsg_get_payload(message), sizeof(policy));
	is_out = policy.dir == XFRM_POLICY_OUT;
	/* One that allows and has no template only exempts traffic from the others. */
	if (policy.dir >= XFRM_POLICY_MAX ||
	    (policy.action == XFRM_POLICY_ALLOW &&
	     !netlink_find(message, sizeof(policy), XFRMA_TMPL, 0)))
		return;
	/* The local end is left out, because NAT may change it. */
	search->found |= !flow || (selects_end(&policy.sel, is_out, &flow->peer) &&
				   (!policy.sel.proto ||
				    policy.sel.proto == (flow->udp ? IPPROTO_UDP : IPPROTO_TCP) ||
				    !flow->peer.port));
}

enum truth ipsec_covers(int queries, const struct tuple *flow)
{
	struct search search = { flow };
	union netlink_request request;

	netlink_begin(&request, XFRM_MSG_GETPOLICY, NLM_F_DUMP, 0);
	return netlink_ask(queries, &request, read_policy, &search) < 0 ? MAYBE :
									  truth_of(search.found);
}
