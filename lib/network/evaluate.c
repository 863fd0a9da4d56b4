/* Takes the packets that stand for a flow through netfilter's hooks, in the kernel's order. */
#include "network/evaluate.h"

#include <netinet/icmp6.h>
#include <netinet/ip6.h>
#include <netinet/tcp.h>

#include <linux/netfilter.h>
#include <linux/netfilter/nf_conntrack_common.h>
#include <linux/netfilter/nf_tables.h>
#include <linux/netfilter_arp.h>
#include <linux/netfilter_ipv4.h>

#include "network/iptables.h"
#include "sys/kernel.h"

enum layer { LAYER_DEVICE, LAYER_BRIDGE, LAYER_NETWORK };

struct hook {
	enum layer layer;
	uint32_t number; /* NF_INET_; a device has PRE_ROUTING for ingress and POST_ for egress */
	const struct link *in, *out;
};

/* One packet on its way. */
struct trip {
	struct run *run;
	const struct path *path;
	const struct endpoint *from, *to;
	struct packet packet; /* what does not depend on the hook */
	uint32_t state;
	bool is_blocked;
};

static const struct link no_link;

static bool is_before_routing(uint32_t hook)
{
	return hook == NF_INET_PRE_ROUTING || hook == NF_INET_LOCAL_OUT;
}

static bool is_given(const struct in6_addr *ip)
{
	return !IN6_IS_ADDR_UNSPECIFIED(ip);
}

/* NFTA_HOOK_DEVS lists names, and from Linux 6.17 prefixes too, which have another type. */
static bool is_on_link(const struct base_chain *chain, const struct link *link)
{
	const struct nlattr *item, *list = netlink_find_nested(chain->devices, NFTA_HOOK_DEVS, 0);

	if (!link || !list)
		return !link;
	mnl_attr_for_each_nested(item, list)
		if (mnl_attr_get_type(item) == NFTA_DEVICE_NAME ?
			    g_str_equal(link->name, netlink_text(item)) :
			    g_str_has_prefix(link->name, netlink_text(item)))
			return true;
	return false;
}

static bool is_on_hook(const struct base_chain *chain, const struct hook *hook, uint8_t family)
{
	bool is_inet = chain->name.family == NFPROTO_INET && family != NFPROTO_ARP;
	bool comes_in = hook->number <= NF_INET_LOCAL_IN;

	if (hook->layer == LAYER_DEVICE)
		return (chain->name.family == NFPROTO_NETDEV ?
				chain->hook == (comes_in ? NF_NETDEV_INGRESS : NF_NETDEV_EGRESS) :
				is_inet && comes_in && chain->hook == NF_INET_INGRESS) &&
		       is_on_link(chain, comes_in ? hook->in : hook->out);
	if (hook->layer == LAYER_BRIDGE)
		return chain->name.family == NFPROTO_BRIDGE && chain->hook == hook->number;
	if (family == NFPROTO_ARP)
		return chain->name.family == NFPROTO_ARP &&
		       hook->number ==
			       (chain->hook == NF_ARP_IN ? NF_INET_LOCAL_IN : NF_INET_LOCAL_OUT);
	return (is_inet || chain->name.family == family) && chain->hook == hook->number;
}

/* NAT sees only a flow's first packet. We take a published port's translation as given. */
static bool meets(const struct trip *trip, const struct hook *hook, const struct base_chain *chain)
{
	return is_on_hook(chain, hook, trip->packet.family) &&
	       !(chain->is_nat &&
		 (trip->state != NF_CT_STATE_BIT(IP_CT_NEW) || trip->path->dialled.port));
}

/* is_outside is for the stretch on which NAT has the namespace's own address stand for the end. */
static void set_end(struct packet *packet, const struct path *path, const struct endpoint *end,
		    bool is_destination, bool is_outside)
{
	bool is_client = end == &path->client;
	bool is_translated =
		is_outside && is_given(is_client ? &path->masquerade : &path->dialled.ip);
	struct address address = end->address;

	if (is_translated)
		address = is_client ? (struct address){ path->masquerade, address.port } :
				      path->dialled;
	packet_set_end(packet, is_destination, &address, is_client && !path->dialled.port);
	*(is_destination ? &packet->destination_type : &packet->source_type) =
		is_translated || end->is_own ||
				(end->link && end->link->ifindex == LOOPBACK_IFINDEX) ?
			RTN_LOCAL :
			RTN_UNICAST;
}

/* The packet as this chain sees it. */
static struct packet make_packet(const struct trip *trip, const struct hook *hook,
				 const struct base_chain *chain)
{
	struct packet packet = trip->packet;
	bool is_below = hook->layer != LAYER_NETWORK, comes_in = hook->number <= NF_INET_LOCAL_IN;
	bool is_first = is_before_routing(hook->number);
	bool before_dnat =
		comes_in && (is_below || (is_first && chain->priority <= NF_IP_PRI_NAT_DST));
	bool after_snat = !comes_in && (is_below || (hook->number == NF_INET_POST_ROUTING &&
						     chain->priority > NF_IP_PRI_NAT_SRC));

	packet.in = hook->in;
	packet.out = hook->out;
	if (!is_below && (!is_first || chain->priority > NF_IP_PRI_CONNTRACK))
		packet.state = trip->run->is_untracked ? NF_CT_STATE_UNTRACKED_BIT : trip->state;
	if (trip->state == NF_CT_STATE_UNTRACKED_BIT) /* it is between neighbours */
		return packet;
	set_end(&packet, trip->path, trip->from, false, after_snat);
	set_end(&packet, trip->path, trip->to, true, before_dnat);
	packet.is_translated = trip->path->dialled.port &&
			       !(before_dnat && trip->state == NF_CT_STATE_BIT(IP_CT_NEW));
	packet.has_route_back = !is_below && comes_in && trip->to->is_own && hook->in &&
				packet.source_type == RTN_UNICAST;
	return packet;
}

/* Returns the mark that the packet has after it. */
static struct mark run_base_chain(struct trip *trip, const struct hook *hook,
				  const struct base_chain *chain, struct mark mark)
{
	struct run *run = trip->run;
	unsigned int before = run->outcomes, passes;

	run->packet = make_packet(trip, hook, chain);
	run->packet.mark = mark;
	run->outcomes &= ~(MAY_ACCEPT | MAY_MASQUERADE);
	(chain->entries ? iptables_run_chain : expression_run_chain)(run, chain);
	passes = run->outcomes & (MAY_ACCEPT | MAY_MASQUERADE);
	run->outcomes =
		before | (run->outcomes & ~passes) | (passes == MAY_MASQUERADE ? passes : 0);
	/* The kernel skips a NAT chain if another has translated, or if nothing tracks connections.
	 */
	trip->is_blocked |= !passes && !chain->is_nat;
	return passes ? run->packet.mark : mark;
}

/*
 * The kernel does not tell in which order it runs the chains of one priority. So if there are
 * several, they are run again until each bit of the mark that any of them changes is unknown.
 */
static void run_priority(struct trip *trip, const struct hook *hook, const struct base_chain *first,
			 const struct base_chain *end)
{
	struct mark *mark = &trip->packet.mark, before, after;
	unsigned int count;

	do {
		before = after = *mark;
		count = 0;
		for (const struct base_chain *chain = first; chain < end; chain++) {
			if (!meets(trip, hook, chain))
				continue;
			count++;
			after = run_base_chain(trip, hook, chain,
					       trip->run->unknown_is_false ? after : before);
			mark->known &= after.known & ~(after.bits ^ before.bits);
			mark->bits &= mark->known;
		}
		if (count == 1 || trip->run->unknown_is_false) {
			*mark = after;
			return;
		}
	} while (mark->known != before.known);
}

static void run_hook(struct trip *trip, struct hook hook)
{
	const GArray *chains = trip->run->chains;
	const struct base_chain *all = (const void *)chains->data;

	for (guint first = 0, end = 0; first < chains->len && !trip->is_blocked; first = end) {
		while (end < chains->len && all[end].priority == all[first].priority)
			end++;
		run_priority(trip, &hook, all + first, all + end);
	}
	if (hook.layer == LAYER_NETWORK && !mark_is_clear(trip->packet.mark) &&
	    is_before_routing(hook.number))
		trip->run->outcomes |= MAY_MARK;
}

/* Returns whether the packet may get through. */
static bool run_trip(struct trip trip)
{
	const struct link *in = trip.from->is_own ? &no_link : trip.from->link;
	const struct link *out = trip.to->is_own ? &no_link : trip.to->link;
	const struct link *in_port = trip.from->port, *out_port = trip.to->port;

	trip.packet.mark.known = UINT32_MAX;
	trip.run->is_untracked = false;
	if (in_port) {
		run_hook(&trip,
			 (struct hook){ LAYER_DEVICE, NF_INET_PRE_ROUTING, in_port, &no_link });
		run_hook(&trip,
			 (struct hook){ LAYER_BRIDGE, NF_INET_PRE_ROUTING, in_port, &no_link });
		run_hook(&trip, (struct hook){ LAYER_BRIDGE, NF_INET_LOCAL_IN, in_port, &no_link });
	}
	if (!trip.from->is_own) {
		run_hook(&trip, (struct hook){ LAYER_DEVICE, NF_INET_PRE_ROUTING, in, &no_link });
		run_hook(&trip, (struct hook){ LAYER_NETWORK, NF_INET_PRE_ROUTING, in, &no_link });
	}
	run_hook(&trip, (struct hook){ LAYER_NETWORK,
				       trip.from->is_own ? NF_INET_LOCAL_OUT :
				       trip.to->is_own	 ? NF_INET_LOCAL_IN :
							   NF_INET_FORWARD,
				       in, out });
	if (!trip.to->is_own) {
		run_hook(&trip, (struct hook){ LAYER_NETWORK, NF_INET_POST_ROUTING, in, out });
		run_hook(&trip, (struct hook){ LAYER_DEVICE, NF_INET_POST_ROUTING, &no_link, out });
	}
	if (out_port) {
		run_hook(&trip,
			 (struct hook){ LAYER_BRIDGE, NF_INET_LOCAL_OUT, &no_link, out_port });
		run_hook(&trip,
			 (struct hook){ LAYER_BRIDGE, NF_INET_POST_ROUTING, &no_link, out_port });
		run_hook(&trip,
			 (struct hook){ LAYER_DEVICE, NF_INET_POST_ROUTING, &no_link, out_port });
	}
	return !trip.is_blocked;
}

/*
 * Takes ARP or neighbour discovery between the namespace and one end through the rules. Returns
 * whether that may get through, and adds to *blocks the ways in which it may not.
 */
static bool may_resolve(struct run *run, const struct path *path, const struct endpoint *end,
			unsigned int *blocks)
{
	static const struct endpoint own = { .is_own = true };
	bool is_ipv4 = ip_family(&end->address.ip) == AF_INET, passes = true;
	struct run neighbours = { run->ruleset, run->chains };

	for (int i = 0; i < (is_ipv4 ? 2 : 4) && !end->is_own; i++) {
		struct trip trip = { &neighbours,
				     path,
				     i % 2 ? end : &own,
				     i % 2 ? &own : end,
				     packet_make(is_ipv4 ? NFPROTO_ARP : NFPROTO_IPV6,
						 IPPROTO_ICMPV6),
				     NF_CT_STATE_UNTRACKED_BIT };
		uint8_t type = i / 2 ? ND_NEIGHBOR_ADVERT : ND_NEIGHBOR_SOLICIT;

		if (!is_ipv4) {
			value_set(&trip.packet.headers, TRANSPORT_HEADER, &type, 1);
			value_set(&trip.packet.headers, offsetof(struct ip6_hdr, ip6_hlim),
				  &(uint8_t){ UINT8_MAX }, 1);
		}
		passes &= run_trip(trip);
	}
	*blocks |= neighbours.outcomes & MAY_BLOCK;
	run->is_too_long |= neighbours.is_too_long;
	return passes;
}

static struct trip make_trip(struct run *run, const struct path *path, enum question question,
			     bool is_first, bool is_reply)
{
	bool is_ipv4 = ip_family(&path->server.address.ip) == AF_INET;
	struct trip trip = {
		run,
		path,
		is_reply ? &path->server : &path->client,
		is_reply ? &path->client : &path->server,
		packet_make(is_ipv4 ? NFPROTO_IPV4 : NFPROTO_IPV6,
			    path->udp ? IPPROTO_UDP : IPPROTO_TCP),
		NF_CT_STATE_BIT(is_first && !is_reply ? IP_CT_NEW : IP_CT_ESTABLISHED),
	};
	uint8_t flags = (is_first ? TH_SYN : 0) | (is_first && !is_reply ? 0 : TH_ACK);
	/* A rule that hits only a connection's last packets neither refuses nor ends it. */
	uint8_t unknown = is_first || question == ESTABLISHED ? 0 :
			  question == NEW_UNTOUCHED	      ? TH_PUSH | TH_FIN | TH_RST :
								TH_PUSH;

	if (!path->udp) {
		trip.packet.headers.bytes[TCP_FLAGS] = flags;
		trip.packet.headers.mask[TCP_FLAGS] = (uint8_t)~unknown;
	}
	return trip;
}

static int compare_chains(const void *a, const void *b)
{
	const struct base_chain *first = a, *second = b;

	return (first->priority > second->priority) - (first->priority < second->priority);
}

/* NAT has one priority of its own in each hook, at which it calls all its chains. */
static GArray *sort_chains(const GArray *nftables, const GArray *legacy)
{
	GArray *chains = g_array_new(FALSE, FALSE, sizeof(struct base_chain));

	g_array_append_vals(chains, nftables->data, nftables->len);
	if (legacy)
		g_array_append_vals(chains, legacy->data, legacy->len);
	for (guint i = 0; i < chains->len; i++) {
		struct base_chain *chain = &g_array_index(chains, struct base_chain, i);

		if (chain->is_nat)
			chain->priority = is_before_routing(chain->hook) ? NF_IP_PRI_NAT_DST :
									   NF_IP_PRI_NAT_SRC;
	}
	g_array_sort(chains, compare_chains);
	return chains;
}

unsigned int evaluate_flow(struct ruleset *ruleset, const GArray *legacy, const struct path *path,
			   enum question question)
{
	g_autoptr(GArray) chains = sort_chains(ruleset_get_base_chains(ruleset), legacy);
	struct run run = { ruleset, chains, question == ESTABLISHED };
	unsigned int ignored = 0;
	bool passes = true;

	if (!chains->len)
		return MAY_ACCEPT;
	if (question == NEW_UNTOUCHED)
		run.stop_at = MAY_BLOCK | MAY_ALTER | MAY_LOG;
	else if (question == ESTABLISHED_MAY_BLOCK)
		run.stop_at = MAY_BLOCK;
	for (int i = question >= ESTABLISHED ? 2 : 0; i < 4 && passes; i++) {
		unsigned int rejects = run.outcomes & MAY_REJECT;

		passes = run_trip(make_trip(&run, path, question, i < 2, i % 2));
		/* The client hears of a rejection only if that is of its own packet. */
		if (i % 2 && (run.outcomes & MAY_REJECT) != rejects)
			run.outcomes ^= MAY_REJECT | (run.outcomes & MAY_DROP ? 0 : MAY_DROP);
	}
	if (question == NEW_UNTOUCHED && !(run.outcomes & run.stop_at)) {
		may_resolve(&run, path, &path->client, &run.outcomes);
		may_resolve(&run, path, &path->server, &run.outcomes);
	}
	/* Few firewalls for a container think of IPv6's neighbours, and no forwarder needs those.
	 */
	if (question == NEW_CLIENT && ip_family(&path->client.address.ip) == AF_INET &&
	    !may_resolve(&run, path, &path->client, &ignored))
		return MAY_DROP;
	return run.is_too_long ? MAY_ACCEPT | MAY_ALTER : run.outcomes | (passes ? MAY_ACCEPT : 0);
}
