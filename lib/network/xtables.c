/* The matches and targets of iptables, legacy or not. A match that is not known here may hold. */
#include "network/xtables.h"

#include <string.h>

#include <linux/netfilter/nf_conntrack_common.h>
#include <linux/netfilter/xt_CT.h>
#include <linux/netfilter/xt_addrtype.h>
#include <linux/netfilter/xt_connmark.h>
#include <linux/netfilter/xt_conntrack.h>
#include <linux/netfilter/xt_iprange.h>
#include <linux/netfilter/xt_mark.h>
#include <linux/netfilter/xt_multiport.h>
#include <linux/netfilter/xt_pkttype.h>
#include <linux/netfilter/xt_rpfilter.h>
#include <linux/netfilter/xt_set.h>
#include <linux/netfilter/xt_tcpudp.h>

static enum truth match_comment(G_GNUC_UNUSED const void *data,
				G_GNUC_UNUSED const struct packet *packet)
{
	return YES;
}

static enum truth match_extension_header(G_GNUC_UNUSED const void *data,
					 G_GNUC_UNUSED const struct packet *packet)
{
	return NO;
}

static enum truth match_pkttype(const void *data, const struct packet *packet)
{
	const struct xt_pkttype_info *info = data; /* PACKET_HOST is 0 */

	return packet->destination_type ? truth_invert(truth_of(!info->pkttype), info->invert) :
					  MAYBE;
}

static enum truth match_rpfilter(const void *data, const struct packet *packet)
{
	const struct xt_rpfilter_info *info = data;

	return packet->has_route_back && mark_is_clear(packet->mark) ?
		       truth_of(!(info->flags & XT_RPFILTER_INVERT)) :
		       MAYBE;
}

static enum truth is_outside(const struct packet *packet, bool is_destination,
			     const union nf_inet_addr *first, const union nf_inet_addr *last)
{
	size_t offset = packet_address_offset(packet, is_destination);
	size_t size = ip_size(packet->family == NFPROTO_IPV4 ? AF_INET : AF_INET6);

	return truth_or(value_is_below(&packet->headers, offset, first, size),
			value_is_above(&packet->headers, offset, last, size));
}

static enum truth match_iprange(const void *data, const struct packet *packet)
{
	const struct xt_iprange_mtinfo *info = data;
	enum truth source = truth_invert(is_outside(packet, false, &info->src_min, &info->src_max),
					 !(info->flags & IPRANGE_SRC_INV));
	enum truth destination =
		truth_invert(is_outside(packet, true, &info->dst_min, &info->dst_max),
			     !(info->flags & IPRANGE_DST_INV));

	return truth_and(info->flags & IPRANGE_SRC ? source : YES,
			 info->flags & IPRANGE_DST ? destination : YES);
}

static enum truth match_mark(const void *data, const struct packet *packet)
{
	const struct xt_mark_mtinfo1 *info = data;
	uint32_t unknown = info->mask & ~packet->mark.known;
	bool may_equal = (packet->mark.bits & info->mask) == (info->mark & ~unknown);

	return truth_invert(truth_and(truth_of(may_equal), unknown ? MAYBE : YES), info->invert);
}

/* To give a connection a mark counts as altering it, so those that we follow have none. */
static enum truth match_connmark(const void *data, const struct packet *packet)
{
	const struct xt_connmark_mtinfo1 *info = data;

	if (!packet->state || packet->state == NF_CT_STATE_UNTRACKED_BIT)
		return packet->state ? NO : MAYBE;
	return truth_invert(truth_of(!info->mark), info->invert);
}

static enum truth match_conntrack(const void *data, const struct packet *packet)
{
	const struct xt_conntrack_mtinfo3 *info = data;
	enum truth state = truth_of(info->state_mask & (packet->state == NF_CT_STATE_UNTRACKED_BIT ?
								XT_CONNTRACK_STATE_UNTRACKED :
								packet->state));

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
	enum truth truth = truth_invert(value_equals_masked(&packet->headers, TCP_FLAGS,
							    &info->flg_cmp, &info->flg_mask, 1),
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

static const struct {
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
	{ "iprange", 1, sizeof(struct xt_iprange_mtinfo), match_iprange },
	{ "pkttype", 0, sizeof(struct xt_pkttype_info), match_pkttype },
	{ "rpfilter", 0, sizeof(struct xt_rpfilter_info), match_rpfilter },
	{ "rt", 0, 0, match_extension_header },
	{ "frag", 0, 0, match_extension_header },
};

/* Only the plain test of one address. */
static enum truth match_set(const struct extension *match, const struct packet *packet,
			    struct ruleset *ruleset)
{
	struct xt_set_info_match_v4 info;
	const struct in6_addr *ip;

	if (match->size < sizeof(info) || match->revision != 4)
		return MAYBE;
	memcpy(&info, match->data, sizeof(info));
	ip = info.match_set.flags & IPSET_DIM_ONE_SRC ? &packet->source : &packet->destination;
	if (info.match_set.dim != IPSET_DIM_ONE || info.flags || info.packets.op || info.bytes.op ||
	    (info.match_set.flags & IPSET_RETURN_NOMATCH) || ip_is_any(ip))
		return MAYBE;
	return truth_invert(ruleset_lookup_ipset(ruleset, info.match_set.index, ip),
			    info.match_set.flags & IPSET_INV_MATCH);
}

static unsigned int set_mark(const struct extension *target, struct mark *mark)
{
	const struct xt_mark_tginfo2 *info = target->data;

	if (target->revision != 2 || target->size < sizeof(*info))
		return MAY_ALTER;
	mark->known |= info->mask;
	mark->bits = ((mark->bits & ~info->mask) ^ info->mark) & mark->known;
	return 0;
}

/* To copy a mark of 0 between a packet and its connection changes neither. */
static bool copies_no_mark(const struct extension *target, struct mark mark)
{
	size_t mode = target->revision == 1 ? offsetof(struct xt_connmark_tginfo1, mode) :
					      offsetof(struct xt_connmark_tginfo2, mode);

	return mode < target->size && ((const uint8_t *)target->data)[mode] != XT_CONNMARK_SET &&
	       mark_is_clear(mark);
}

unsigned int xtables_run_target(const struct extension *target, struct mark *mark,
				bool *is_untracked)
{
	static const char *const logs[] = { "LOG",	"NFLOG", "AUDIT", "TRACE",  "CHECKSUM",
					    "CLASSIFY", "DSCP",	 "TOS",	  "TCPMSS", NULL };
	static const char *const alters[] = { "CT", "NOTRACK", "SET", "TEE", "TTL", "HL", NULL };
	const char *name = target->name;

	if (g_str_equal(name, "MASQUERADE"))
		return MAY_MASQUERADE;
	if (g_str_equal(name, "REJECT"))
		return MAY_REJECT;
	if (g_str_equal(name, "MARK"))
		return set_mark(target, mark);
	if (g_str_equal(name, "CONNMARK"))
		return copies_no_mark(target, *mark) ? 0 : MAY_ALTER;
	if (g_str_equal(name, "NOTRACK") ||
	    (g_str_equal(name, "CT") && target->size >= sizeof(uint16_t) &&
	     (*(const uint16_t *)target->data & XT_CT_NOTRACK)))
		*is_untracked = true;
	if (g_strv_contains(logs, name))
		return MAY_LOG;
	return g_strv_contains(alters, name) ? MAY_ALTER : MAY_ALTER | MAY_ACCEPT;
}

enum truth xtables_match(const struct extension *match, const struct packet *packet,
			 struct ruleset *ruleset)
{
	if (g_str_equal(match->name, "set"))
		return match_set(match, packet, ruleset);
	for (size_t i = 0; i < G_N_ELEMENTS(matches); i++)
		if (g_str_equal(matches[i].name, match->name) &&
		    matches[i].revision == match->revision && matches[i].size <= match->size)
			return matches[i].test(match->data, packet);
	return MAYBE;
}
