/* The iptables matches that iptables-nft hands to the kernel as they are. Any other may match. */
#include "network/xtables.h"

#include <string.h>

#include <linux/netfilter/nf_tables_compat.h>
#include <linux/netfilter/xt_addrtype.h>
#include <linux/netfilter/xt_connmark.h>
#include <linux/netfilter/xt_conntrack.h>
#include <linux/netfilter/xt_mark.h>
#include <linux/netfilter/xt_multiport.h>
#include <linux/netfilter/xt_set.h>
#include <linux/netfilter/xt_tcpudp.h>

static enum truth match_comment(G_GNUC_UNUSED const void *data,
				G_GNUC_UNUSED const struct packet *packet)
{
	return YES;
}

static enum truth match_mark(const void *data, const struct packet *packet)
{
	const struct xt_mark_mtinfo1 *info = data;
	uint32_t unknown = info->mask & ~packet->mark.known;
	bool may_equal = (packet->mark.bits & info->mask) == (info->mark & ~unknown);

	return truth_invert(truth_and(truth_of(may_equal), unknown ? MAYBE : YES), info->invert);
}

/* A connection that gets a mark stays on the slow path, so there is none. */
static enum truth match_connmark(const void *data, G_GNUC_UNUSED const struct packet *packet)
{
	const struct xt_connmark_mtinfo1 *info = data;

	return truth_invert(truth_of(!info->mark), info->invert);
}

static enum truth match_conntrack(const void *data, const struct packet *packet)
{
	const struct xt_conntrack_mtinfo3 *info = data;
	enum truth state = truth_of(info->state_mask & packet->state);

	if (!packet->state || !(info->match_flags & XT_CONNTRACK_STATE))
		return MAYBE;
	if ((info->state_mask & XT_CONNTRACK_STATE_DNAT) && packet->is_translated)
		state = YES;
	if (info->state_mask & XT_CONNTRACK_STATE_SNAT)
		state = truth_or(state, MAYBE);
	return truth_and(
		truth_invert(state, info->invert_flags & XT_CONNTRACK_STATE),
		info->match_flags & ~(XT_CONNTRACK_STATE | XT_CONNTRACK_STATE_ALIAS) ? MAYBE : YES);
}

static enum truth has_type(uint8_t type, uint16_t wanted, bool invert)
{
	if (!wanted)
		return YES;
	return type ? truth_invert(truth_of(wanted & (1U << type)), invert) : MAYBE;
}

static enum truth match_addrtype(const void *data, const struct packet *packet)
{
	const struct xt_addrtype_info_v1 *info = data;

	if (info->flags & (XT_ADDRTYPE_LIMIT_IFACE_IN | XT_ADDRTYPE_LIMIT_IFACE_OUT))
		return MAYBE;
	return truth_and(has_type(packet->source_type, info->source,
				  info->flags & XT_ADDRTYPE_INVERT_SOURCE),
			 has_type(packet->destination_type, info->dest,
				  info->flags & XT_ADDRTYPE_INVERT_DEST));
}

/* UDP has the same bits for inverting. */
static enum truth has_ports(const struct packet *packet, const uint16_t *sources,
			    const uint16_t *destinations, uint8_t inverted)
{
	return truth_and(
		truth_invert(packet_port_is_in(packet, false, sources[0], sources[1]),
			     inverted & XT_TCP_INV_SRCPT),
		truth_invert(packet_port_is_in(packet, true, destinations[0], destinations[1]),
			     inverted & XT_TCP_INV_DSTPT));
}

static enum truth match_tcp(const void *data, const struct packet *packet)
{
	const struct xt_tcp *info = data;
	struct value flags = {
		{ packet->transport.bytes[TCP_FLAGS_OFFSET] & info->flg_mask },
		{ packet->transport.mask[TCP_FLAGS_OFFSET] | (uint8_t)~info->flg_mask },
	};
	enum truth truth = truth_invert(value_equals(&flags, 0, &info->flg_cmp, 1),
					info->invflags & XT_TCP_INV_FLAGS);

	return truth_and(truth_and(truth, info->option ? MAYBE : YES),
			 has_ports(packet, info->spts, info->dpts, info->invflags));
}

static enum truth match_udp(const void *data, const struct packet *packet)
{
	const struct xt_udp *info = data;

	return has_ports(packet, info->spts, info->dpts, info->invflags);
}

static enum truth match_multiport(const void *data, const struct packet *packet)
{
	const struct xt_multiport_v1 *info = data;
	enum truth truth = NO;

	for (size_t i = 0; i < MIN(info->count, XT_MULTI_PORTS); i++) {
		uint16_t first = info->ports[i];
		uint16_t last =
			info->pflags[i] && i + 1 < XT_MULTI_PORTS ? info->ports[++i] : first;

		if (info->flags != XT_MULTIPORT_DESTINATION)
			truth = truth_or(truth, packet_port_is_in(packet, false, first, last));
		if (info->flags != XT_MULTIPORT_SOURCE)
			truth = truth_or(truth, packet_port_is_in(packet, true, first, last));
	}
	return truth_invert(truth, info->invert);
}

static const struct match {
	const char *name;
	uint32_t revision;
	size_t size;
	enum truth (*test)(const void *data, const struct packet *packet);
} matches[] = {
	{ "comment", 0, 0, match_comment },
	{ "mark", 1, sizeof(struct xt_mark_mtinfo1), match_mark },
	{ "connmark", 1, sizeof(struct xt_connmark_mtinfo1), match_connmark },
	{ "conntrack", 3, sizeof(struct xt_conntrack_mtinfo3), match_conntrack },
	{ "addrtype", 1, sizeof(struct xt_addrtype_info_v1), match_addrtype },
	{ "tcp", 0, sizeof(struct xt_tcp), match_tcp },
	{ "udp", 0, sizeof(struct xt_udp), match_udp },
	{ "multiport", 1, sizeof(struct xt_multiport_v1), match_multiport },
};

/* Only the plain test of one address. */
static enum truth match_set(const struct nlattr *settings, const struct packet *packet,
			    struct ruleset *ruleset)
{
	struct xt_set_info_match_v4 info;
	const struct nlattr *found = netlink_find_nested(settings, NFTA_MATCH_INFO, sizeof(info));
	const struct in6_addr *ip;

	if (!found || netlink_number(settings, NFTA_MATCH_REV, 0) != 4)
		return MAYBE;
	memcpy(&info, mnl_attr_get_payload(found), sizeof(info));
	ip = info.match_set.flags & IPSET_DIM_ONE_SRC ? &packet->source : &packet->destination;
	if (info.match_set.dim != IPSET_DIM_ONE || info.flags || info.packets.op || info.bytes.op ||
	    (info.match_set.flags & IPSET_RETURN_NOMATCH) || ip_is_any(ip))
		return MAYBE;
	return truth_invert(ruleset_test_ipset(ruleset, info.match_set.index, ip),
			    info.match_set.flags & IPSET_INV_MATCH);
}

bool xtables_set_mark(const struct nlattr *settings, struct mark *mark)
{
	const struct xt_mark_tginfo2 *info;
	const struct nlattr *found = netlink_find_nested(settings, NFTA_TARGET_INFO, sizeof(*info));

	if (!g_str_equal(netlink_text(netlink_find_nested(settings, NFTA_TARGET_NAME, 0)),
			 "MARK") ||
	    !found || netlink_number(settings, NFTA_TARGET_REV, 0) != 2)
		return false;
	info = mnl_attr_get_payload(found);
	mark->known |= info->mask;
	mark->bits = ((mark->bits & ~info->mask) ^ info->mark) & mark->known;
	return true;
}

enum truth xtables_match(const struct nlattr *settings, const struct packet *packet,
			 struct ruleset *ruleset)
{
	const char *name = netlink_text(netlink_find_nested(settings, NFTA_MATCH_NAME, 0));

	if (g_str_equal(name, "set"))
		return match_set(settings, packet, ruleset);
	for (const struct match *match = matches; match < matches + G_N_ELEMENTS(matches);
	     match++) {
		const struct nlattr *info;

		if (!g_str_equal(match->name, name))
			continue;
		info = netlink_find_nested(settings, NFTA_MATCH_INFO, match->size);
		if (info && netlink_number(settings, NFTA_MATCH_REV, 0) == match->revision)
			return match->test(mnl_attr_get_payload(info), packet);
	}
	return MAYBE;
}
