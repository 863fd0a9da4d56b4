/*
 * Runs the rules of legacy iptables, whose layout the kernel has checked. Only one way is followed:
 * at a test that matters and that we cannot decide, anything may become of the packet.
 */
#include "network/iptables.h"

#include <netinet/in.h>
#include <string.h>

#include <linux/netfilter_ipv4/ip_tables.h>
#include <linux/netfilter_ipv6/ip6_tables.h>

#include "network/xtables.h"

enum { MAX_DEPTH = 64 };

/* An entry of either family, in the terms of IPv6's. */
struct entry {
	struct ip6t_ip6 header;
	const char *matches, *target, *next;
};

static struct entry read_entry(const char *start, uint8_t family)
{
	const struct ip6t_entry *six = (const void *)start;
	const struct ipt_entry *four = (const void *)start;
	struct ip6t_ip6 header;

	if (family == NFPROTO_IPV6)
		return (struct entry){ six->ipv6, start + sizeof(*six), start + six->target_offset,
				       start + six->next_offset };
	header = (struct ip6t_ip6){ .proto = four->ip.proto, .invflags = four->ip.invflags };
	header.src.s6_addr32[0] = four->ip.src.s_addr;
	header.dst.s6_addr32[0] = four->ip.dst.s_addr;
	header.smsk.s6_addr32[0] = four->ip.smsk.s_addr;
	header.dmsk.s6_addr32[0] = four->ip.dmsk.s_addr;
	memcpy(header.iniface, four->ip.iniface, IFNAMSIZ);
	memcpy(header.outiface, four->ip.outiface, IFNAMSIZ);
	memcpy(header.iniface_mask, four->ip.iniface_mask, IFNAMSIZ);
	memcpy(header.outiface_mask, four->ip.outiface_mask, IFNAMSIZ);
	header.flags = four->ip.flags & IPT_F_GOTO ? IP6T_F_GOTO : 0;
	/* Our packets are no fragments, so an entry for those gets a protocol that none has. */
	if ((four->ip.flags & IPT_F_FRAG) && !(four->ip.invflags & IPT_INV_FRAG))
		header = (struct ip6t_ip6){ .proto = IPPROTO_FRAGMENT };
	return (struct entry){ header, start + sizeof(*four), start + four->target_offset,
			       start + four->next_offset };
}

static enum truth has_address(const struct packet *packet, bool is_destination,
			      const struct in6_addr *ip, const struct in6_addr *mask)
{
	return value_equals_masked(&packet->headers, packet_address_offset(packet, is_destination),
				   ip->s6_addr, mask->s6_addr, sizeof(*ip));
}

static enum truth has_name(const struct link *link, const char *name, const uint8_t *mask)
{
	for (size_t i = 0; i < IFNAMSIZ; i++)
		if (mask[i] && (!link || (link->name[i] ^ name[i]) & mask[i]))
			return link ? NO : MAYBE;
	return YES;
}

/* A match and a target begin alike. */
static struct extension read_extension(const char *start)
{
	const struct xt_entry_match *match = (const void *)start;

	return (struct extension){ match->u.user.name, match->u.user.revision, match->data,
				   match->u.match_size - sizeof(*match) };
}

static enum truth entry_matches(struct run *run, const struct entry *entry)
{
	const struct ip6t_ip6 *header = &entry->header;
	const struct packet *packet = &run->packet;
	enum truth truth = truth_invert(has_address(packet, false, &header->src, &header->smsk),
					header->invflags & IP6T_INV_SRCIP);
	const struct {
		enum truth truth;
		uint8_t inverse;
	} tests[] = {
		{ truth ? has_address(packet, true, &header->dst, &header->dmsk) : NO,
		  IP6T_INV_DSTIP },
		{ has_name(packet->in, header->iniface, header->iniface_mask), IP6T_INV_VIA_IN },
		{ has_name(packet->out, header->outiface, header->outiface_mask),
		  IP6T_INV_VIA_OUT },
		{ truth_of(!header->proto || header->proto == packet->protocol), IP6T_INV_PROTO },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(tests); i++)
		truth = truth_and(
			truth, truth_invert(tests[i].truth, header->invflags & tests[i].inverse));
	for (const char *at = entry->matches; truth && at < entry->target;) {
		struct extension match = read_extension(at);

		truth = truth_and(truth, xtables_match(&match, packet, run->ruleset));
		at = (const char *)match.data + match.size;
	}
	return truth;
}

/* Returns the outcomes that end the base chain, or 0 if the packet returns from this one. */
/* NOLINTNEXTLINE(misc-no-recursion): MAX_DEPTH bounds it. */
static unsigned int run_entries(struct run *run, const struct base_chain *chain, const char *at,
				unsigned int depth)
{
	for (struct entry entry; !run->is_too_long; at = entry.next) {
		struct mark mark = run->packet.mark;
		struct extension target;
		unsigned int outcomes;
		enum truth matches;
		int verdict;

		entry = read_entry(at, chain->name.family);
		run->is_too_long = depth > MAX_DEPTH || (run->cost += RULE_COST / 10) > MAX_COST;
		matches = entry_matches(run, &entry);
		if (matches == NO || (matches == MAYBE && run->unknown_is_false))
			continue;
		target = read_extension(entry.target);
		outcomes = *target.name ? xtables_run_target(&target, &run->packet.mark,
							     &run->is_untracked) :
					  0;
		verdict = *target.name ? (int)(entry.next - chain->entries) :
					 *(const int *)target.data;
		run->outcomes |= outcomes & ~ENDS_CHAIN;
		if (chain->entries + verdict == entry.next && !(outcomes & ENDS_CHAIN) &&
		    (matches == YES || memcmp(&mark, &run->packet.mark, sizeof(mark)) == 0))
			continue;
		if (matches == MAYBE)
			return MAY_ACCEPT | MAY_ALTER;
		if (*target.name || verdict == XT_RETURN)
			return outcomes;
		if (verdict < 0)
			return verdict == -NF_DROP - 1 ? MAY_DROP : MAY_ACCEPT;
		outcomes = run_entries(run, chain, chain->entries + verdict, depth + 1);
		if (outcomes || (entry.header.flags & IP6T_F_GOTO))
			return outcomes;
	}
	return MAY_ACCEPT;
}

void iptables_run_chain(struct run *run, const struct base_chain *chain)
{
	unsigned int outcomes = run_entries(run, chain, chain->entries + chain->start, 0);

	run->outcomes |= outcomes ? outcomes : chain->drops ? MAY_DROP : MAY_ACCEPT;
}
