/*
 * Runs nftables rules on a packet that is only partly known. Where a test could go either way,
 * both ways are followed. An expression that is not known here may do anything to the packet.
 *
 * Controllers of network policy keep their findings in the packet's mark, so that is followed too.
 * Where two ways meet, the bits in which their marks differ become unknown.
 */
#include "network/expression.h"

#include <string.h>

#include <linux/netfilter.h>
#include <linux/netfilter/nf_conntrack_common.h>
#include <linux/netfilter/nf_tables.h>
#include <linux/netfilter/nf_tables_compat.h>

#include "network/xtables.h"

enum { MAX_DEPTH = 16 }; /* the kernel's limit on jumps */

/* A place that several ways may lead to, and the mark there. */
struct junction {
	bool is_reached;
	struct mark mark;
};

/* One rule, as far as it has been run. */
struct frame {
	struct run *run;
	struct object_name chain;
	unsigned int depth;
	struct junction *accepted; /* the end of the base chain */
	struct junction returned;  /* the end of this chain */
	struct junction next;	   /* the next rule */
	struct value registers;
	bool has_verdict;
};

/* Returns whether the rule's next expression is reached. If not, the next rule is. */
typedef enum truth (*expression_fn)(struct frame *frame, const struct nlattr *settings);

static struct junction run_chain(const struct frame *caller, const char *name);

static void join(struct junction *junction, struct mark mark)
{
	if (junction->is_reached) {
		mark.known &= junction->mark.known & ~(mark.bits ^ junction->mark.bits);
		mark.bits &= mark.known;
	}
	*junction = (struct junction){ true, mark };
}

/* For an expression that only tests, or loads what we cannot foresee. */
static enum truth forget_registers(struct frame *frame, G_GNUC_UNUSED const struct nlattr *settings)
{
	frame->registers = (struct value){ 0 };
	return MAYBE;
}

static enum truth run_unknown(struct frame *frame, const struct nlattr *settings)
{
	frame->run->outcomes |= MAY_ALTER;
	return forget_registers(frame, settings);
}

/* For a statement after which the rule goes on. */
static enum truth proceed(struct frame *frame, unsigned int outcomes)
{
	frame->run->outcomes |= outcomes;
	return YES;
}

/* For one that ends the base chain. */
static enum truth conclude(struct frame *frame, unsigned int outcomes)
{
	if (!(outcomes & MAY_BLOCK))
		join(frame->accepted, frame->run->packet.mark);
	frame->has_verdict = true;
	return proceed(frame, outcomes);
}

/* The offset of the register that this attribute names; -1 if there is none with this much room. */
static int find_register(const struct nlattr *settings, uint16_t type, size_t size)
{
	size_t number = netlink_number(settings, type, NFT_REG_VERDICT);
	size_t offset = number <= NFT_REG_4 ?
				number * NFT_REG_SIZE :
				NFT_REG_SIZE + (number - NFT_REG32_00) * NFT_REG32_SIZE;

	return number && number <= NFT_REG32_15 && size <= VALUE_SIZE &&
			       offset + size <= VALUE_SIZE ?
		       (int)offset :
		       -1;
}

/* mask is NULL if all bits are known, and bytes if none is. */
static enum truth load(struct frame *frame, const struct nlattr *settings, uint16_t type,
		       const void *bytes, const void *mask, size_t size)
{
	static const uint8_t zeros[VALUE_SIZE];
	size_t padded = (size + NFT_REG32_SIZE - 1) / NFT_REG32_SIZE * NFT_REG32_SIZE;
	int offset = find_register(settings, type, padded);

	if (offset < 0 || !bytes)
		return forget_registers(frame, settings);
	value_set(&frame->registers, (size_t)offset, zeros, padded);
	value_set(&frame->registers, (size_t)offset, bytes, size);
	if (mask)
		memcpy(frame->registers.mask + offset, mask, size);
	return YES;
}

static enum truth run_payload(struct frame *frame, const struct nlattr *settings)
{
	const struct value *headers = &frame->run->packet.headers;
	uint32_t size = netlink_number(settings, NFTA_PAYLOAD_LEN, 0);
	int offset = packet_find_field(netlink_number(settings, NFTA_PAYLOAD_BASE, 0),
				       netlink_number(settings, NFTA_PAYLOAD_OFFSET, 0), size);

	if (netlink_find_nested(settings, NFTA_PAYLOAD_SREG, 0))
		return proceed(frame, MAY_ALTER);
	if (offset < 0)
		return forget_registers(frame, settings);
	return load(frame, settings, NFTA_PAYLOAD_DREG, headers->bytes + offset,
		    headers->mask + offset, size);
}

/* Our packets have TCP options, but no IP options or extension headers. */
static enum truth run_exthdr(struct frame *frame, const struct nlattr *settings)
{
	if (netlink_find_nested(settings, NFTA_EXTHDR_SREG, 0)) /* it clamps the MSS */
		return proceed(frame, MAY_LOG);
	if (!netlink_find_nested(settings, NFTA_EXTHDR_DREG, 0))
		return proceed(frame, MAY_ALTER);
	if (netlink_number(settings, NFTA_EXTHDR_OP, NFT_EXTHDR_OP_IPV6) == NFT_EXTHDR_OP_TCPOPT)
		return forget_registers(frame, settings);
	if (netlink_number(settings, NFTA_EXTHDR_FLAGS, 0) & NFT_EXTHDR_F_PRESENT)
		return load(frame, settings, NFTA_EXTHDR_DREG, &(uint8_t){ 0 }, NULL, 1);
	return NO;
}

static struct mark read_mark(const struct frame *frame, const struct nlattr *settings,
			     uint16_t type)
{
	int offset = find_register(settings, type, sizeof(uint32_t));
	struct mark mark = { 0 };

	if (offset >= 0) {
		memcpy(&mark.bits, frame->registers.bytes + offset, sizeof(uint32_t));
		memcpy(&mark.known, frame->registers.mask + offset, sizeof(uint32_t));
	}
	return mark;
}

static enum truth set_meta(struct frame *frame, const struct nlattr *settings, uint32_t key)
{
	if (key != NFT_META_MARK)
		return proceed(frame, key == NFT_META_PKTTYPE ? MAY_ALTER : MAY_LOG);
	frame->run->packet.mark = read_mark(frame, settings, NFTA_META_SREG);
	return YES;
}

static enum truth run_meta(struct frame *frame, const struct nlattr *settings)
{
	const struct packet *packet = &frame->run->packet;
	uint32_t key = netlink_number(settings, NFTA_META_KEY, 0);
	const struct link *link =
		key == NFT_META_IIF || key == NFT_META_IIFNAME ? packet->in : packet->out;
	uint8_t to_host = 0; /* PACKET_HOST */

	if (netlink_find_nested(settings, NFTA_META_SREG, 0))
		return set_meta(frame, settings, key);
	switch (key) {
	case NFT_META_IIF:
	case NFT_META_OIF:
		return load(frame, settings, NFTA_META_DREG, link ? &link->ifindex : NULL, NULL,
			    sizeof(int));
	case NFT_META_IIFNAME:
	case NFT_META_OIFNAME:
		return load(frame, settings, NFTA_META_DREG, link ? link->name : NULL, NULL,
			    LINK_NAME_SIZE);
	case NFT_META_MARK:
		return load(frame, settings, NFTA_META_DREG, &packet->mark.bits,
			    &packet->mark.known, sizeof(uint32_t));
	case NFT_META_NFPROTO:
		return load(frame, settings, NFTA_META_DREG, &packet->family, NULL, 1);
	case NFT_META_PROTOCOL:
		return load(frame, settings, NFTA_META_DREG, packet->headers.bytes + ETHER_TYPE,
			    NULL, sizeof(uint16_t));
	case NFT_META_L4PROTO:
		if (packet->family == NFPROTO_ARP)
			return NO;
		return load(frame, settings, NFTA_META_DREG, &packet->protocol, NULL, 1);
	case NFT_META_PKTTYPE:
		return load(frame, settings, NFTA_META_DREG,
			    packet->destination_type ? &to_host : NULL, NULL, 1);
	default:
		return forget_registers(frame, settings);
	}
}

/* To give a connection a mark counts as altering it, so those that we follow have none. */
static enum truth run_ct(struct frame *frame, const struct nlattr *settings)
{
	const struct packet *packet = &frame->run->packet;
	uint32_t key = netlink_number(settings, NFTA_CT_KEY, UINT32_MAX);
	uint32_t none = 0, known = IPS_DST_NAT | IPS_EXPECTED;
	uint32_t status = packet->is_translated ? IPS_DST_NAT : 0;

	if (netlink_find_nested(settings, NFTA_CT_SREG, 0))
		return proceed(frame, key == NFT_CT_MARK && mark_is_clear(read_mark(frame, settings,
										    NFTA_CT_SREG)) ?
					      0 :
					      MAY_ALTER);
	if (packet->state == NF_CT_STATE_UNTRACKED_BIT && key != NFT_CT_STATE)
		return NO;
	switch (packet->state ? key : UINT32_MAX) {
	case NFT_CT_STATE:
		return load(frame, settings, NFTA_CT_DREG, &packet->state, NULL, sizeof(uint32_t));
	case NFT_CT_STATUS:
		return load(frame, settings, NFTA_CT_DREG, &status, &known, sizeof(status));
	case NFT_CT_MARK:
		return load(frame, settings, NFTA_CT_DREG, &none, NULL, sizeof(none));
	default:
		return forget_registers(frame, settings);
	}
}

static enum truth run_fib(struct frame *frame, const struct nlattr *settings)
{
	const struct packet *packet = &frame->run->packet;
	uint32_t flags = netlink_number(settings, NFTA_FIB_FLAGS, 0);
	uint32_t result = netlink_number(settings, NFTA_FIB_RESULT, 0), type;

	if (mark_is_clear(packet->mark))
		flags &= ~(uint32_t)NFTA_FIB_F_MARK;
	if (packet->has_route_back)
		flags &= ~(uint32_t)NFTA_FIB_F_IIF;
	if (result == NFT_FIB_RESULT_OIF && packet->has_route_back) {
		if (flags == NFTA_FIB_F_SADDR)
			return load(frame, settings, NFTA_FIB_DREG, &packet->in->ifindex, NULL,
				    sizeof(int));
		if (flags == (NFTA_FIB_F_SADDR | NFTA_FIB_F_PRESENT))
			return load(frame, settings, NFTA_FIB_DREG, &(uint8_t){ 1 }, NULL, 1);
	}
	type = flags == NFTA_FIB_F_DADDR ? packet->destination_type :
	       flags == NFTA_FIB_F_SADDR ? packet->source_type :
					   0;
	if (result != NFT_FIB_RESULT_ADDRTYPE || !type)
		return forget_registers(frame, settings);
	return load(frame, settings, NFTA_FIB_DREG, &type, NULL, sizeof(type));
}

static enum truth run_bitwise(struct frame *frame, const struct nlattr *settings)
{
	size_t size = netlink_number(settings, NFTA_BITWISE_LEN, 0);
	const struct nlattr *keeps = nftables_find_value(settings, NFTA_BITWISE_MASK, size);
	const struct nlattr *flips = nftables_find_value(settings, NFTA_BITWISE_XOR, size);
	int offset = find_register(settings, NFTA_BITWISE_SREG, size);
	struct value result;

	if (!keeps || !flips || offset < 0)
		return forget_registers(frame, settings);
	for (size_t i = 0; i < size; i++) {
		uint8_t keep = ((const uint8_t *)mnl_attr_get_payload(keeps))[i];
		uint8_t flip = ((const uint8_t *)mnl_attr_get_payload(flips))[i];

		result.mask[i] = frame->registers.mask[(size_t)offset + i] | (uint8_t)~keep;
		result.bytes[i] = ((frame->registers.bytes[(size_t)offset + i] & keep) ^ flip) &
				  result.mask[i];
	}
	return load(frame, settings, NFTA_BITWISE_DREG, result.bytes, result.mask, size);
}

/* Compares the register in one attribute with the value in another, by an NFT_CMP_ operator. */
static enum truth compare(const struct frame *frame, const struct nlattr *settings, uint16_t left,
			  uint32_t how, uint16_t right)
{
	const struct nlattr *value = nftables_find_value(settings, right, 1);
	size_t size = value ? mnl_attr_get_payload_len(value) : 0;
	int offset = find_register(settings, left, size);
	typeof(value_equals) *test = how == NFT_CMP_EQ || how == NFT_CMP_NEQ ? value_equals :
				     how == NFT_CMP_LT || how == NFT_CMP_GTE ? value_is_below :
									       value_is_above;

	if (!value || offset < 0 || how > NFT_CMP_GTE)
		return MAYBE;
	return truth_invert(
		test(&frame->registers, (size_t)offset, mnl_attr_get_payload(value), size),
		how == NFT_CMP_NEQ || how == NFT_CMP_GTE || how == NFT_CMP_LTE);
}

static enum truth run_cmp(struct frame *frame, const struct nlattr *settings)
{
	return compare(frame, settings, NFTA_CMP_SREG,
		       netlink_number(settings, NFTA_CMP_OP, UINT32_MAX), NFTA_CMP_DATA);
}

static enum truth run_range(struct frame *frame, const struct nlattr *settings)
{
	return truth_invert(truth_and(compare(frame, settings, NFTA_RANGE_SREG, NFT_CMP_GTE,
					      NFTA_RANGE_FROM_DATA),
				      compare(frame, settings, NFTA_RANGE_SREG, NFT_CMP_LTE,
					      NFTA_RANGE_TO_DATA)),
			    netlink_number(settings, NFTA_RANGE_OP, 0) == NFT_RANGE_NEQ);
}

/* NOLINTBEGIN(misc-no-recursion): chains call each other, and MAX_DEPTH bounds that. */
/* data holds an NFTA_DATA_VERDICT. */
static enum truth follow_verdict(struct frame *frame, const struct nlattr *data)
{
	const struct nlattr *verdict = netlink_find_nested(data, NFTA_DATA_VERDICT, 0);
	int32_t code = (int32_t)netlink_number(verdict, NFTA_VERDICT_CODE, NF_QUEUE);
	struct junction after = { true, frame->run->packet.mark };

	if (code >= 0)
		return conclude(frame, code == NF_DROP	 ? MAY_DROP :
				       code == NF_ACCEPT ? MAY_ACCEPT :
							   MAY_ACCEPT | MAY_ALTER);
	if (code == NFT_JUMP || code == NFT_GOTO)
		after = run_chain(
			frame, netlink_text(netlink_find_nested(verdict, NFTA_VERDICT_CHAIN, 0)));
	if (after.is_reached)
		join(code == NFT_RETURN || code == NFT_GOTO ? &frame->returned : &frame->next,
		     after.mark);
	frame->has_verdict = true;
	return YES;
}

static enum truth run_immediate(struct frame *frame, const struct nlattr *settings)
{
	const struct nlattr *value = nftables_find_value(settings, NFTA_IMMEDIATE_DATA, 0);

	if (value)
		return load(frame, settings, NFTA_IMMEDIATE_DREG, mnl_attr_get_payload(value), NULL,
			    mnl_attr_get_payload_len(value));
	return follow_verdict(frame, netlink_find_nested(settings, NFTA_IMMEDIATE_DATA, 0));
}

static enum truth run_lookup(struct frame *frame, const struct nlattr *settings)
{
	struct run *run = frame->run;
	struct object_name set = frame->chain;
	int offset = find_register(settings, NFTA_LOOKUP_SREG, 0);
	uint32_t target = netlink_number(settings, NFTA_LOOKUP_DREG, UINT32_MAX);
	g_autoptr(GPtrArray) verdicts =
		target == NFT_REG_VERDICT ? g_ptr_array_new_with_free_func(g_free) : NULL;
	struct mark mark = run->packet.mark;
	enum truth found;

	if (offset < 0)
		return run_unknown(frame, settings);
	set.name = netlink_text(netlink_find_nested(settings, NFTA_LOOKUP_SET, 0));
	found = ruleset_lookup(run->ruleset, &set, &frame->registers, (size_t)offset, verdicts);
	run->cost += 10 * RULE_COST;
	if (target == UINT32_MAX)
		return truth_invert(found, netlink_number(settings, NFTA_LOOKUP_FLAGS, 0) &
						   NFT_LOOKUP_F_INV);
	forget_registers(frame, settings);
	if (!verdicts || (run->unknown_is_false && found != YES))
		return found;
	for (guint i = run->unknown_is_false ? verdicts->len - 1 : 0; i < verdicts->len; i++) {
		follow_verdict(frame, verdicts->pdata[i]);
		run->packet.mark = mark;
	}
	return found;
}

/* A target has the same attributes as a match. */
static struct extension read_extension(const struct nlattr *settings)
{
	const struct nlattr *info = netlink_find_nested(settings, NFTA_MATCH_INFO, 0);

	return (struct extension){ netlink_text(netlink_find_nested(settings, NFTA_MATCH_NAME, 0)),
				   netlink_number(settings, NFTA_MATCH_REV, 0),
				   info ? mnl_attr_get_payload(info) : NULL,
				   info ? mnl_attr_get_payload_len(info) : 0 };
}

static enum truth run_match(struct frame *frame, const struct nlattr *settings)
{
	struct extension match = read_extension(settings);

	return xtables_match(&match, &frame->run->packet, frame->run->ruleset);
}

static enum truth run_notrack(struct frame *frame, G_GNUC_UNUSED const struct nlattr *settings)
{
	frame->run->is_untracked = true;
	return proceed(frame, MAY_ALTER);
}

static enum truth run_target(struct frame *frame, const struct nlattr *settings)
{
	struct extension target = read_extension(settings);
	unsigned int outcomes =
		xtables_run_target(&target, &frame->run->packet.mark, &frame->run->is_untracked);

	return outcomes & ENDS_CHAIN ? conclude(frame, outcomes) : proceed(frame, outcomes);
}

/* It adds to a set, and is a test only if it gives the element a limit. */
static enum truth run_dynset(struct frame *frame, const struct nlattr *settings)
{
	proceed(frame, MAY_ALTER);
	return netlink_find_nested(settings, NFTA_DYNSET_EXPR, 0) ||
			       netlink_find_nested(settings, NFTA_DYNSET_EXPRESSIONS, 0) ?
		       MAYBE :
		       YES;
}

static enum truth run_objref(struct frame *frame, const struct nlattr *settings)
{
	switch (netlink_number(settings, NFTA_OBJREF_IMM_TYPE, NFT_OBJECT_UNSPEC)) {
	case NFT_OBJECT_COUNTER:
		return YES;
	case NFT_OBJECT_LIMIT:
	case NFT_OBJECT_QUOTA:
		return MAYBE;
	default:
		return run_unknown(frame, settings);
	}
}

static enum truth run_expression(struct frame *frame, const struct nlattr *expression)
{
	static const struct {
		const char *name;
		expression_fn run; /* NULL for a statement that always has the same outcomes */
		unsigned int outcomes;
	} kinds[] = {
		{ "payload", run_payload },
		{ "cmp", run_cmp },
		{ "meta", run_meta },
		{ "counter" },
		{ "match", run_match },
		{ "immediate", run_immediate },
		{ "bitwise", run_bitwise },
		{ "ct", run_ct },
		{ "fib", run_fib },
		{ "range", run_range },
		{ "lookup", run_lookup },
		{ "target", run_target },
		{ "exthdr", run_exthdr },
		{ "notrack", run_notrack },
		{ "dynset", run_dynset },
		{ "objref", run_objref },
		{ "last" },
		{ "log", NULL, MAY_LOG },
		{ "masq", NULL, MAY_MASQUERADE },
		{ "reject", NULL, MAY_REJECT },
		{ "queue", NULL, MAY_ACCEPT | MAY_ALTER },
		{ "limit", forget_registers },
		{ "quota", forget_registers },
		{ "connlimit", forget_registers },
		{ "numgen", forget_registers },
		{ "hash", forget_registers },
		{ "byteorder", forget_registers },
		{ "rt", forget_registers },
		{ "socket", forget_registers },
		{ "osf", forget_registers },
		{ "xfrm", forget_registers },
	};
	const char *name = netlink_text(netlink_find_nested(expression, NFTA_EXPR_NAME, 0));
	const struct nlattr *settings = netlink_find_nested(expression, NFTA_EXPR_DATA, 0);

	for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++) {
		if (!g_str_equal(kinds[i].name, name))
			continue;
		if (kinds[i].run)
			return kinds[i].run(frame, settings);
		return (kinds[i].outcomes & ENDS_CHAIN ? conclude : proceed)(frame,
									     kinds[i].outcomes);
	}
	return run_unknown(frame, settings);
}

/* Leaves in frame->next whether, and with what mark, the next rule is reached. */
static void run_rule(struct frame *frame, const struct nft_rule *rule)
{
	struct run *run = frame->run;
	const struct nlattr *expression;

	run->packet.mark = frame->next.mark;
	frame->next.is_reached = frame->has_verdict = false;
	frame->registers = (struct value){ 0 };
	mnl_attr_for_each_nested(expression, rule->expressions) {
		enum truth goes_on = run_expression(frame, expression);

		if (goes_on != YES)
			join(&frame->next, run->packet.mark);
		if (frame->has_verdict || goes_on == NO ||
		    (goes_on == MAYBE && run->unknown_is_false))
			return;
	}
	join(&frame->next, run->packet.mark);
}

/* Returns the end of the chain, as the packet reaches it without a verdict. */
static struct junction run_chain(const struct frame *caller, const char *name)
{
	struct run *run = caller->run;
	struct frame frame = { run, caller->chain, caller->depth + 1, caller->accepted,
			       .next = { true, run->packet.mark } };
	const GArray *rules;

	frame.chain.name = name;
	rules = ruleset_get_rules(run->ruleset, &frame.chain);
	run->cost += rules->len;
	for (guint i = 0; i < rules->len && frame.next.is_reached; i++) {
		const struct nft_rule *rule = &g_array_index(rules, struct nft_rule, i);

		if (!prefilter_passes(&rule->prefilter, &run->packet.headers))
			continue;
		run->is_too_long |=
			caller->depth > MAX_DEPTH || (run->cost += RULE_COST) > MAX_COST;
		if (run->is_too_long || (run->outcomes & run->stop_at))
			break;
		run_rule(&frame, rule);
	}
	if (frame.next.is_reached)
		join(&frame.returned, frame.next.mark);
	return frame.returned;
}
/* NOLINTEND(misc-no-recursion) */

void expression_run_chain(struct run *run, const struct base_chain *chain)
{
	struct junction accepted = { 0 };
	struct frame hook = { run, chain->name, .accepted = &accepted };
	struct junction returned = run_chain(&hook, chain->name.name);

	run->packet.mark = returned.mark;
	if (returned.is_reached)
		conclude(&hook, chain->drops ? MAY_DROP : MAY_ACCEPT);
	run->packet.mark = accepted.mark;
}
