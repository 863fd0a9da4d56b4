/* IPsec policies. They take a packet after routing, so no route or link shows them. */
#include "network/ipsec.h"

#include <linux/xfrm.h>
#include <string.h>

#include "sys/netlink.h"

struct search {
	const struct in6_addr *ip;
	bool found;
};

static void read_policy(const struct nlmsghdr *message, void *data)
{
	struct search *search = data;
	struct xfrm_userpolicy_info policy;
	struct subnet subnet;

	memcpy(&policy, mnl_nlmsg_get_payload(message), sizeof(policy));
	/* One that allows and has no template only exempts traffic from the others. */
	if (policy.dir != XFRM_POLICY_OUT ||
	    (policy.action == XFRM_POLICY_ALLOW &&
	     !netlink_find(message, sizeof(policy), XFRMA_TMPL, 0)))
		return;
	subnet.ip = ip_from_bytes(policy.sel.family, &policy.sel.daddr);
	subnet.bits = policy.sel.prefixlen_d + (policy.sel.family == AF_INET ? 96U : 0U);
	search->found |= !search->ip || subnet_contains(&subnet, search->ip);
}

bool ipsec_covers(int queries, const struct in6_addr *ip)
{
	struct search search = { ip };
	union netlink_request request;

	netlink_begin(&request, XFRM_MSG_GETPOLICY, NLM_F_DUMP, 0);
	return netlink_ask(queries, &request, read_policy, &search) < 0 || search.found;
}
