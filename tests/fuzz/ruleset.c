/*
 * nftables rules as the kernel lists them: netlink messages, one after the other. They are given as
 * the answers to the interpreter's questions, and then as events.
 */
#include <linux/netfilter/nf_tables.h>
#include <linux/netfilter/nfnetlink.h>
#include <string.h>

#include "fuzz.h"
#include "network/evaluate.h"

struct listener {
	netlink_fn visit;
	void *data;
};

static const struct nlmsghdr *messages;
static int total;

static const char *find_name(const struct nlmsghdr *message)
{
	return netlink_text(netlink_find(message, sizeof(struct nfgenmsg), NFTA_RULE_CHAIN, 0));
}

/* Without a request, visits all. Each "new" message has the number before that of its "get". */
static void answer(const struct nlmsghdr *request, netlink_fn visit, void *data)
{
	int left = total;

	for (const struct nlmsghdr *message = messages;
	     mnl_nlmsg_ok(message, left) && message->nlmsg_len <= G_MAXINT &&
	     message->nlmsg_len % NLMSG_ALIGNTO == 0 &&
	     message->nlmsg_len >= NLMSG_LENGTH(sizeof(struct nfgenmsg));
	     message = mnl_nlmsg_next(message, &left)) {
		if (request &&
		    (message->nlmsg_type + 1 != request->nlmsg_type ||
		     (*find_name(request) && !g_str_equal(find_name(request), find_name(message)))))
			continue;
		visit(message, data);
		if (request && !(request->nlmsg_flags & NLM_F_DUMP))
			break;
	}
}

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names */
int __wrap_netlink_ask(int fd, union netlink_request *request, netlink_fn visit, void *data);
int __wrap_netlink_read_events(int fd, netlink_fn visit, void *data);

int __wrap_netlink_ask(G_GNUC_UNUSED int fd, union netlink_request *request, netlink_fn visit,
		       void *data)
{
	if (visit)
		answer(&request->header, visit, data);
	return 0;
}

static void pass_rule_event(const struct nlmsghdr *message, void *data)
{
	const struct listener *listener = data;

	/* Any other would only have everything read again. */
	if (NFNL_MSG_TYPE(message->nlmsg_type) == NFT_MSG_NEWRULE ||
	    NFNL_MSG_TYPE(message->nlmsg_type) == NFT_MSG_DELRULE)
		listener->visit(message, listener->data);
}

int __wrap_netlink_read_events(G_GNUC_UNUSED int fd, netlink_fn visit, void *data)
{
	answer(NULL, pass_rule_event, &(struct listener){ visit, data });
	return 1;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static void judge(struct ruleset *ruleset, const char *client, const char *server, bool is_own)
{
	static const struct link near = { .ifindex = 2, .name = "br0" };
	static const struct link far = { .ifindex = 3, .name = "uplink" };
	struct path path = { { .link = &near, .port = &far }, { .is_own = is_own, .link = &far } };

	g_assert_true(address_parse(client, &path.client.address) &&
		      address_parse(server, &path.server.address));
	path.client.address.port *= is_own;
	for (enum question question = NEW_UNTOUCHED; question <= ESTABLISHED_MAY_BLOCK; question++)
		g_assert_true(evaluate_flow(ruleset, NULL, &path, question) &
			      (MAY_ACCEPT | MAY_BLOCK));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	g_autofree struct nlmsghdr *copy = g_memdup2(data, size);
	struct ruleset *ruleset;

	messages = copy;
	total = (int)size;
	ruleset = ruleset_new(-1, -1);
	judge(ruleset, "10.2.0.2:40000", "10.2.0.1:80", true);
	ruleset_read_events(ruleset);
	judge(ruleset, "10.1.0.2:40000", "10.2.0.2:7000", false);
	judge(ruleset, "[fd02::2]:40000", "[fd02::1]:80", true);
	ruleset_free(ruleset);
	return 0;
}
