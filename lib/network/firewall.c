/* One namespace's packet filters, followed as they change: nftables, legacy iptables and IPsec. */
#include "network/firewall.h"

#include <netinet/in.h>
#include <netinet/ip.h>
#include <poll.h>

#include <linux/netfilter.h>
#include <linux/netfilter/nfnetlink.h>
#include <linux/xfrm.h>

#include "network/conntrack.h"
#include "network/ipsec.h"
#include "sys/fd.h"
#include "sys/namespace.h"
#include "sys/netlink.h"

enum {
	POLL_EVERY_US = 50 * 1000,
	DOCKERS_DNS = 0x7f00000b,
	CLIENT_WAIT_MS = 500, /* for the rules to stand still */
};

struct firewall {
	struct loop *loop;
	struct legacy_looks *looks;
	int namespace;
	struct firewall_fds fds;
	struct watch *watches[FIREWALL_PROTOCOLS];
	struct ruleset *ruleset; /* NULL if we cannot follow nftables */
	enum truth has_ipsec;	 /* any policy; MAYBE if that is still to be read */
	bool has_legacy;
	gint64 last_poll, last_read; /* of legacy iptables */
	GArray *legacy_chains;
	GPtrArray *legacy_memory;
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

void firewall_read_events(struct firewall *firewall)
{
	bool has_changed = netlink_drain(firewall->fds.events[IPSEC]);

	if (has_changed)
		firewall->has_ipsec = MAYBE;
	if ((firewall->ruleset && ruleset_read_events(firewall->ruleset)) || has_changed)
		firewall->changed(firewall->data);
}

static void on_events(void *firewall, G_GNUC_UNUSED uint32_t events)
{
	firewall_read_events(firewall);
}

static void take_fds(struct firewall *firewall, const struct firewall_fds *fds)
{
	firewall->fds = *fds;
	for (size_t i = 0; i < FIREWALL_PROTOCOLS; i++)
		if (fds->events[i] >= 0 && fds->queries[i] >= 0)
			firewall->watches[i] =
				watch_new(firewall->loop, WATCH_EVENTS, fds->events[i], EPOLLIN,
					  on_events, firewall);
	if (firewall->watches[NFTABLES])
		firewall->ruleset = ruleset_new(fds->queries[NFTABLES], fds->events[NFTABLES]);
	firewall->has_ipsec = MAYBE;
}

static void close_fds(struct firewall *firewall)
{
	g_clear_pointer(&firewall->ruleset, ruleset_free);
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
	firewall->legacy_memory = g_ptr_array_new_with_free_func(g_free);
	take_fds(firewall, fds);
	return firewall;
}

void firewall_free(struct firewall *firewall)
{
	close_fds(firewall);
	g_clear_pointer(&firewall->legacy_chains, g_array_unref);
	g_ptr_array_unref(firewall->legacy_memory);
	g_free(firewall);
}

static bool kernel_lacks(const struct firewall *firewall, size_t protocol)
{
	return firewall->fds.queries[protocol] == -EPROTONOSUPPORT;
}

static bool has_all_fds(const struct firewall *firewall)
{
	bool complete = legacy_is_complete(&firewall->fds.legacy);

	for (size_t i = 0; i < FIREWALL_PROTOCOLS; i++)
		complete &= firewall->watches[i] || kernel_lacks(firewall, i);
	return complete;
}

void firewall_poll_legacy(struct firewall *firewall, bool now)
{
	gint64 since = g_get_monotonic_time() - (now ? 0 : POLL_EVERY_US);
	struct firewall_fds fresh;

	if (firewall->last_poll > since)
		return;
	firewall->last_poll = firewall->has_legacy ? g_get_monotonic_time() : since;
	if (!has_all_fds(firewall) &&
	    namespace_run(firewall->namespace, firewall_open, &fresh, sizeof(fresh)) == 0) {
		close_fds(firewall);
		take_fds(firewall, &fresh);
		firewall->changed(firewall->data);
	}
	if (firewall->has_legacy ||
	    !legacy_is_used(&firewall->fds.legacy, firewall->looks, &firewall->last_poll))
		return;
	firewall->has_legacy = true;
	firewall->changed(firewall->data);
}

/* Returns whether that has worked. */
static bool read_legacy(struct firewall *firewall, bool now)
{
	if (now || g_get_monotonic_time() > firewall->last_read + POLL_EVERY_US) {
		firewall_poll_legacy(firewall, true);
		g_clear_pointer(&firewall->legacy_chains, g_array_unref);
		g_ptr_array_set_size(firewall->legacy_memory, 0);
		firewall->legacy_chains =
			legacy_read_chains(&firewall->fds.legacy, firewall->legacy_memory);
		firewall->last_read = g_get_monotonic_time();
	}
	return firewall->legacy_chains;
}

/* Docker puts rules into each container for its DNS server, which is never switched. */
static bool is_for_dockers_dns(const struct base_chain *chain, const struct prefilter *test)
{
	return chain->name.family == NFPROTO_IPV4 && test->mask == UINT32_MAX &&
	       test->bits == htonl(DOCKERS_DNS) &&
	       (test->offset == offsetof(struct iphdr, saddr) ||
		test->offset == offsetof(struct iphdr, daddr));
}

static bool has_nftables(struct ruleset *ruleset)
{
	const GArray *chains = ruleset_get_base_chains(ruleset);
	bool found = false;

	for (guint i = 0; i < chains->len && !found; i++) {
		const struct base_chain *chain = &g_array_index(chains, struct base_chain, i);
		const GArray *rules =
			chain->drops ? NULL : ruleset_get_rules(ruleset, &chain->name);

		found = chain->drops;
		for (guint k = 0; !found && k < rules->len; k++)
			found = !is_for_dockers_dns(
				chain, &g_array_index(rules, struct nft_rule, k).prefilter);
	}
	return ruleset_check(ruleset) >= RULESET_CHANGING || found;
}

enum truth firewall_has_ipsec(struct firewall *firewall, const struct tuple *flow)
{
	if (!firewall->watches[IPSEC])
		return kernel_lacks(firewall, IPSEC) ? NO : MAYBE;
	if (firewall->has_ipsec == MAYBE)
		firewall->has_ipsec = ipsec_covers(firewall->fds.queries[IPSEC], NULL);
	return firewall->has_ipsec && flow ? ipsec_covers(firewall->fds.queries[IPSEC], flow) :
					     firewall->has_ipsec;
}

bool firewall_has_rules(struct firewall *firewall)
{
	return firewall->has_legacy || firewall_has_ipsec(firewall, NULL) ||
	       (firewall->ruleset ? has_nftables(firewall->ruleset) :
				    !kernel_lacks(firewall, NFTABLES));
}

/*
 * Rules that change while we read them give no answer. A client has no other way in, so we wait for
 * it. A new connection has the slow path, and an open one is judged again after the change.
 */
unsigned int firewall_evaluate(struct firewall *firewall, const struct path *path,
			       enum question question)
{
	gint64 deadline = g_get_monotonic_time() + CLIENT_WAIT_MS * 1000;
	/* It would cost too much to read legacy iptables again and again just for more speed. */
	bool is_readable = !firewall->has_legacy ||
			   (question != NEW_UNTOUCHED && question != ESTABLISHED_MAY_BLOCK &&
			    read_legacy(firewall, question == NEW_CLIENT));

	if (kernel_lacks(firewall, NFTABLES) && !firewall->has_legacy)
		return MAY_ACCEPT;
	while (is_readable && firewall->ruleset) {
		unsigned int outcomes =
			evaluate_flow(firewall->ruleset, firewall->legacy_chains, path, question);
		enum ruleset_check check = ruleset_check(firewall->ruleset);
		struct pollfd events = { firewall->fds.events[NFTABLES], POLLIN };

		if (check <= RULESET_VOLATILE)
			return outcomes | (check || firewall->has_legacy ? MAY_CHANGE : 0);
		if (check == RULESET_UNREADABLE || question != NEW_CLIENT ||
		    g_get_monotonic_time() > deadline)
			break;
		poll(&events, 1, CLIENT_WAIT_MS);
		firewall_read_events(firewall);
	}
	return MAY_ACCEPT | MAY_ALTER | MAY_CHANGE;
}

void firewall_translate(const struct firewall *firewall, struct tuple *flow)
{
	conntrack_translate(firewall->fds.queries[NFTABLES], flow);
}
