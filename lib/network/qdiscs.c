/* Traffic control on a namespace's links. Nothing here is cached. */
#include "network/qdiscs.h"

#include <linux/pkt_sched.h>

struct search {
	int ifindex;
	bool found;
	uint32_t rate;
};

static uint32_t read_rate(const struct nlmsghdr *message)
{
	const char *kind = netlink_text(netlink_find(message, sizeof(struct tcmsg), TCA_KIND, 0));
	const struct nlattr *options = netlink_find(message, sizeof(struct tcmsg), TCA_OPTIONS, 0);
	const struct nlattr *found;

	if (g_str_equal(kind, "tbf")) {
		found = netlink_find_nested(options, TCA_TBF_PARMS, sizeof(struct tc_tbf_qopt));
		return found ? ((const struct tc_tbf_qopt *)mnl_attr_get_payload(found))
				       ->rate.rate :
			       0;
	}
	if (g_str_equal(kind, "htb")) {
		found = netlink_find_nested(options, TCA_HTB_PARMS, sizeof(struct tc_htb_opt));
		return found ? ((const struct tc_htb_opt *)mnl_attr_get_payload(found))->ceil.rate :
			       0;
	}
	return 0;
}

/* The qdiscs that the kernel gives a link by itself have no handle, and can have no filter. */
static void read_entry(const struct nlmsghdr *message, void *data)
{
	const struct tcmsg *header = mnl_nlmsg_get_payload(message);
	struct search *search = data;
	uint32_t rate = read_rate(message);

	if (!header->tcm_handle || (search->ifindex && header->tcm_ifindex != search->ifindex))
		return;
	search->found = true;
	if (rate && (!search->rate || rate < search->rate))
		search->rate = rate;
}

static int dump(struct routes *routes, uint16_t type, struct search *search)
{
	union netlink_request request;
	struct tcmsg *header = netlink_begin(&request, type, NLM_F_DUMP, sizeof(*header));

	header->tcm_ifindex = search->ifindex;
	return routes_ask(routes, &request, read_entry, search);
}

bool qdiscs_exist(struct routes *routes, int ifindex)
{
	struct search search = { ifindex };
	int result = dump(routes, RTM_GETQDISC, &search);

	return search.found || (result < 0 && result != -EOPNOTSUPP);
}

uint32_t qdiscs_find_rate(struct routes *routes, int ifindex)
{
	struct search search = { ifindex };

	dump(routes, RTM_GETQDISC, &search);
	dump(routes, RTM_GETTCLASS, &search);
	return search.rate;
}
