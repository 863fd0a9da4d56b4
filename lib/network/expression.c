/*
 * Runs nftables rules on a packet that is only partly known. Where a test could go either way,
 * both ways are followed. An expression that is not known here may do anything to the packet.
 *
 * Controllers of network policy keep their findings in the packet's mark, so that is followed too.
 * Where two ways meet, the bits in which their marks differ become unknown.
 */
#include "network/expression.h"

#include <net/ethernet.h>
#include <string.h>

#include <linux/netfilter.h>
#include <linux/netfilter/nf_conntrack_common.h>
#include <linux/netfilter/nf_tables.h>
#include <linux/netfilter/nf_tables_compat.h>

#include "network/xtables.h"

enum { MAX_STEPS = 200000, MAX_DEPTH = 16 }; /* rules in all, and the kernel's limit on jumps */

/* The mark at a place that several ways may lead to. */
struct junction {
	bool is_reached;
	struct mark mark;
};

struct run {
	struct ruleset *ruleset;
	const struct table *table;
	struct packet *packet;	   /* with the mark that it has on the way being followed */
	struct junction accepted;  /* at the end of the base chain */
	struct junction *returned; /* at the end of the present one */
	unsigned int steps, depth;
};

/* One rule, as far as it has been run. */
struct rule {
	struct run *run;
	struct value registers;
	unsigned int outcomes;
	struct junction next;
	bool is_concluded;
};

/* Returns whether the rule's next expression is reached. If not, the next rule is. */
typedef enum truth (*expression_fn)(struct rule *rule, const struct nlattr *settings);

static unsigned int run_chain(struct run *run, const char *chain);

static void join(struct junction *junction, struct mark mark)
{
	if (junction->is_reached) {
		mark.known &= junction->mark.known & ~(mark.bits ^ junction->mark.bits);
		mark.bits &= mark.known;
	}
	*junction = (struct junction){ true, mark };
}

static void add_outcomes(struct rule *rule, unsigned int outcomes)
{
	rule->outcomes |= outcomes;
	if (outcomes & MAY_GO_ON)
		join(&rule->next, rule->run->packet->mark);
}

static enum truth forget_registers(struct rule *rule, G_GNUC_UNUSED const struct nlattr *settings)
{
	rule->registers = (struct value){ 0 };
	return MAYBE;
}

static enum truth run_unknown(struct rule *rule, const struct nlattr *settings)
{
	rule->outcomes |= MAY_ALTER;
	return forget_registers(rule, settings);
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

static const struct nlattr *find_value(const struct nlattr *settings, uint16_t type, size_t size)
{
	return netlink_find_nested(netlink_find_nested(settings, type, 0), NFTA_DATA_VALUE, size);
}

/* mask is NULL if all bits are known. An expression without the register sets what it names. */
static enum truth load(struct rule *rule, const struct nlattr *settings, uint16_t type,
		       const void *bytes, const void *mask, size_t size)
{
	static const uint8_t zeros[VALUE_SIZE];
	size_t padded = (size + NFT_REG32_SIZE - 1) / NFT_REG32_SIZE * NFT_REG32_SIZE;
	int offset = find_register(settings, type, padded);

	if (offset < 0)
		return run_unknown(rule, settings);
	if (!bytes)
		return forget_registers(rule, settings);
	value_set(&rule->registers, (size_t)offset, zeros, padded);
	value_set(&rule->registers, (size_t)offset, bytes, size);
	if (mask)
		memcpy(rule->registers.mask + offset, mask, size);
	return YES;
}

static enum truth run_payload(struct rule *rule, const struct nlattr *settings)
{
	const struct packet *packet = rule->run->packet;
	uint32_t base = netlink_number(settings, NFTA_PAYLOAD_BASE, 0);
	size_t offset = netlink_number(settings, NFTA_PAYLOAD_OFFSET, 0);
	size_t size = netlink_number(settings, NFTA_PAYLOAD_LEN, 0);
	const struct value *header = base == NFT_PAYLOAD_NETWORK_HEADER	  ? &packet->network :
				     base == NFT_PAYLOAD_TRANSPORT_HEADER ? &packet->transport :
									    NULL;

	if (!header || offset > VALUE_SIZE || size > VALUE_SIZE - offset)
		return load(rule, settings, NFTA_PAYLOAD_DREG, NULL, NULL, 0);
	return load(rule, settings, NFTA_PAYLOAD_DREG, header->bytes + offset,
		    header->mask + offset, size);
}

static enum truth set_mark(struct rule *rule, const struct nlattr *settings)
{
	struct packet *packet = rule->run->packet;
	int offset = find_register(settings, NFTA_META_SREG, sizeof(uint32_t));

	if (offset < 0 || !packet->is_routed)
		return run_unknown(rule, settings);
	memcpy(&packet->mark.bits, rule->registers.bytes + offset, sizeof(uint32_t));
	memcpy(&packet->mark.known, rule->registers.mask + offset, sizeof(uint32_t));
	return YES;
}

static enum truth run_meta(struct rule *rule, const struct nlattr *settings)
{
	const struct packet *packet = rule->run->packet;
	uint32_t key = netlink_number(settings, NFTA_META_KEY, 0);
	const struct link *link =
		key == NFT_META_IIF || key == NFT_META_IIFNAME ? packet->in : packet->out;
	uint8_t family = packet->family == AF_INET ? NFPROTO_IPV4 : NFPROTO_IPV6;
	uint16_t type = htons(packet->family == AF_INET ? ETHERTYPE_IP : ETHERTYPE_IPV6);

	switch (key) {
	case NFT_META_IIF:
	case NFT_META_OIF:
		return load(rule, settings, NFTA_META_DREG, link ? &link->ifindex : NULL, NULL,
			    sizeof(int));
	case NFT_META_IIFNAME:
	case NFT_META_OIFNAME:
		return load(rule, settings, NFTA_META_DREG, link ? link->name : NULL, NULL,
			    LINK_NAME_SIZE);
	case NFT_META_MARK:
		if (netlink_find_nested(settings, NFTA_META_SREG, 0))
			return set_mark(rule, settings);
		return load(rule, settings, NFTA_META_DREG, &packet->mark.bits, &packet->mark.known,
			    sizeof(uint32_t));
	case NFT_META_NFPROTO:
		return load(rule, settings, NFTA_META_DREG, &family, NULL, sizeof(family));
	case NFT_META_PROTOCOL:
		return load(rule, settings, NFTA_META_DREG, &type, NULL, sizeof(type));
	case NFT_META_L4PROTO:
		return load(rule, settings, NFTA_META_DREG, &packet->protocol, NULL, 1);
	default:
		return load(rule, settings, NFTA_META_DREG, NULL, NULL, 0);
	}
}

/* A connection that gets a mark is not switched, so it has none. */
static enum truth run_ct(struct rule *rule, const struct nlattr *settings)
{
	const uint32_t *state = &rule->run->packet->state;
	uint32_t none = 0, known = IPS_DST_NAT | IPS_EXPECTED;
	uint32_t status = rule->run->packet->is_translated ? IPS_DST_NAT : 0;

	switch (*state ? netlink_number(settings, NFTA_CT_KEY, UINT32_MAX) : UINT32_MAX) {
	case NFT_CT_STATE:
		return load(rule, settings, NFTA_CT_DREG, state, NULL, sizeof(*state));
	case NFT_CT_STATUS:
		return load(rule, settings, NFTA_CT_DREG, &status, &known, sizeof(status));
	case NFT_CT_MARK:
		return load(rule, settings, NFTA_CT_DREG, &none, NULL, sizeof(none));
	default:
		return load(rule, settings, NFTA_CT_DREG, NULL, NULL, 0);
	}
}

static enum truth run_fib(struct rule *rule, const struct nlattr *settings)
{
	const struct packet *packet = rule->run->packet;
	uint32_t flags = netlink_number(settings, NFTA_FIB_FLAGS, 0);
	uint32_t type = flags == NFTA_FIB_F_DADDR ? packet->destination_type :
			flags == NFTA_FIB_F_SADDR ? packet->source_type :
						    0;

	if (netlink_number(settings, NFTA_FIB_RESULT, 0) != NFT_FIB_RESULT_ADDRTYPE)
		type = 0;
	return load(rule, settings, NFTA_FIB_DREG, type ? &type : NULL, NULL, sizeof(type));
}

static enum truth run_bitwise(struct rule *rule, const struct nlattr *settings)
{
	size_t size = netlink_number(settings, NFTA_BITWISE_LEN, 0);
	const struct nlattr *keeps = find_value(settings, NFTA_BITWISE_MASK, size);
	const struct nlattr *flips = find_value(settings, NFTA_BITWISE_XOR, size);
	int offset = find_register(settings, NFTA_BITWISE_SREG, size);
	struct value result;

	if (!keeps || !flips || offset < 0)
		return forget_registers(rule, settings);
	for (size_t i = 0; i < size; i++) {
		uint8_t keep = ((const uint8_t *)mnl_attr_get_payload(keeps))[i];
		uint8_t flip = ((const uint8_t *)mnl_attr_get_payload(flips))[i];

		result.mask[i] = rule->registers.mask[(size_t)offset + i] | (uint8_t)~keep;
		result.bytes[i] = ((rule->registers.bytes[(size_t)offset + i] & keep) ^ flip) &
				  result.mask[i];
	}
	return load(rule, settings, NFTA_BITWISE_DREG, result.bytes, result.mask, size);
}

/* Compares the register in one attribute with the value in another, by an NFT_CMP_ operator. */
static enum truth compare(const struct rule *rule, const struct nlattr *settings, uint16_t left,
			  uint32_t how, uint16_t right)
{
	const struct nlattr *value = find_value(settings, right, 1);
	size_t size = value ? mnl_attr_get_payload_len(value) : 0;
	int offset = find_register(settings, left, size);
	typeof(value_equals) *test = how == NFT_CMP_EQ || how == NFT_CMP_NEQ ? value_equals :
				     how == NFT_CMP_LT || how == NFT_CMP_GTE ? value_is_below :
									       value_is_above;

	if (!value || offset < 0 || how > NFT_CMP_GTE)
		return MAYBE;
	return truth_invert(
		test(&rule->registers, (size_t)offset, mnl_attr_get_payload(value), size),
		how == NFT_CMP_NEQ || how == NFT_CMP_GTE || how == NFT_CMP_LTE);
}

static enum truth run_cmp(struct rule *rule, const struct nlattr *settings)
{
	return compare(rule, settings, NFTA_CMP_SREG,
		       netlink_number(settings, NFTA_CMP_OP, UINT32_MAX), NFTA_CMP_DATA);
}

static enum truth run_range(struct rule *rule, const struct nlattr *settings)
{
	return truth_invert(
		truth_and(
			compare(rule, settings, NFTA_RANGE_SREG, NFT_CMP_GTE, NFTA_RANGE_FROM_DATA),
			compare(rule, settings, NFTA_RANGE_SREG, NFT_CMP_LTE, NFTA_RANGE_TO_DATA)),
		netlink_number(settings, NFTA_RANGE_OP, 0) == NFT_RANGE_NEQ);
}

/* data holds an NFTA_DATA_VERDICT. */
static unsigned int follow_verdict(struct run *run, const struct nlattr *data)
{
	const struct nlattr *verdict = netlink_find_nested(data, NFTA_DATA_VERDICT, 0);
	const char *chain = netlink_text(netlink_find_nested(verdict, NFTA_VERDICT_CHAIN, 0));
	unsigned int outcomes;

	switch ((int32_t)netlink_number(verdict, NFTA_VERDICT_CODE, NF_DROP)) {
	case NF_ACCEPT:
		join(&run->accepted, run->packet->mark);
		return MAY_ACCEPT;
	case NFT_CONTINUE:
	case NFT_BREAK:
		return MAY_GO_ON;
	case NFT_RETURN:
		join(run->returned, run->packet->mark);
		return MAY_RETURN;
	case NFT_GOTO:
		outcomes = run_chain(run, chain);
		if (outcomes & MAY_RETURN)
			join(run->returned, run->packet->mark);
		return outcomes;
	case NFT_JUMP:
		outcomes = run_chain(run, chain);
		return outcomes & MAY_RETURN ? (outcomes & ~MAY_RETURN) | MAY_GO_ON : outcomes;
	default:
		return MAY_BLOCK;
	}
}

/* An expression that decides the packet's fate is the last in its rule. */
static enum truth conclude(struct rule *rule, unsigned int outcomes)
{
	add_outcomes(rule, outcomes);
	rule->is_concluded = true;
	return NO;
}

static enum truth run_immediate(struct rule *rule, const struct nlattr *settings)
{
	const struct nlattr *value = find_value(settings, NFTA_IMMEDIATE_DATA, 0);

	if (value)
		return load(rule, settings, NFTA_IMMEDIATE_DREG, mnl_attr_get_payload(value), NULL,
			    mnl_attr_get_payload_len(value));
	return conclude(rule, follow_verdict(rule->run, netlink_find_nested(
								settings, NFTA_IMMEDIATE_DATA, 0)));
}

static enum truth element_has(const struct set *set, guint index, const struct value *registers,
			      size_t offset)
{
	const struct element *element = &g_array_index(set->elements, struct element, index);
	size_t size = set->key_size, common = 0;

	if (!element->key || element->ends_interval)
		return truth_of(!element->key);
	if (!(set->flags & NFT_SET_INTERVAL) || ((set->flags & NFT_SET_CONCAT) && !element->last))
		return value_equals(registers, offset, element->key, size);
	if (element->last) {
		/* We do not know where the fields begin, so only the bytes before a range count. */
		while (common < size && element->key[common] == element->last[common])
			common++;
		return truth_and(value_equals(registers, offset, element->key, common),
				 common == size ? YES : MAYBE);
	}
	return truth_and(truth_invert(value_is_below(registers, offset, element->key, size), true),
			 index + 1 < set->elements->len && element[1].key ?
				 value_is_below(registers, offset, element[1].key, size) :
				 YES);
}

static enum truth run_lookup(struct rule *rule, const struct nlattr *settings)
{
	struct run *run = rule->run;
	const struct set *set =
		ruleset_get_set(run->ruleset, run->table,
				netlink_text(netlink_find_nested(settings, NFTA_LOOKUP_SET, 0)));
	int offset = set ? find_register(settings, NFTA_LOOKUP_SREG, set->key_size) : -1;
	uint32_t target = netlink_number(settings, NFTA_LOOKUP_DREG, UINT32_MAX);
	struct mark mark = run->packet->mark;
	enum truth found = NO;

	if (offset < 0)
		return run_unknown(rule, settings);
	for (guint i = 0; i < set->elements->len && found != YES; i++) {
		enum truth has = element_has(set, i, &rule->registers, (size_t)offset);

		if (has && target == NFT_REG_VERDICT)
			add_outcomes(
				rule,
				follow_verdict(
					run, g_array_index(set->elements, struct element, i).data));
		run->packet->mark = mark;
		found = truth_or(found, has);
	}
	/* Packets add elements, and time takes them away, without any event. */
	if ((set->flags & NFT_SET_EVAL) || (found && (set->flags & NFT_SET_TIMEOUT)))
		found = MAYBE;
	if (target == NFT_REG_VERDICT)
		return conclude(rule, found == YES ? 0 : MAY_GO_ON);
	if (target != UINT32_MAX)
		forget_registers(rule, settings);
	return truth_invert(found,
			    netlink_number(settings, NFTA_LOOKUP_FLAGS, 0) & NFT_LOOKUP_F_INV);
}

static enum truth run_masquerade(struct rule *rule, G_GNUC_UNUSED const struct nlattr *settings)
{
	join(&rule->run->accepted, rule->run->packet->mark);
	return conclude(rule, MAY_MASQUERADE);
}

static enum truth run_block(struct rule *rule, G_GNUC_UNUSED const struct nlattr *settings)
{
	return conclude(rule, MAY_BLOCK);
}

static enum truth run_counter(G_GNUC_UNUSED struct rule *rule,
			      G_GNUC_UNUSED const struct nlattr *settings)
{
	return YES;
}

static enum truth run_match(struct rule *rule, const struct nlattr *settings)
{
	return xtables_match(settings, rule->run->packet, rule->run->ruleset);
}

static enum truth run_target(struct rule *rule, const struct nlattr *settings)
{
	const char *name = netlink_text(netlink_find_nested(settings, NFTA_TARGET_NAME, 0));

	if (g_str_equal(name, "MASQUERADE"))
		return run_masquerade(rule, settings);
	if (g_str_equal(name, "REJECT") || g_str_equal(name, "NFQUEUE"))
		return run_block(rule, settings);
	if (rule->run->packet->is_routed && xtables_set_mark(settings, &rule->run->packet->mark))
		return YES;
	return run_unknown(rule, settings);
}

static expression_fn find_expression(const char *name)
{
	static const struct {
		const char *name;
		expression_fn run;
	} kinds[] = {
		{ "payload", run_payload },
		{ "cmp", run_cmp },
		{ "meta", run_meta },
		{ "counter", run_counter },
		{ "match", run_match },
		{ "immediate", run_immediate },
		{ "bitwise", run_bitwise },
		{ "ct", run_ct },
		{ "fib", run_fib },
		{ "range", run_range },
		{ "lookup", run_lookup },
		{ "target", run_target },
		{ "masq", run_masquerade },
		{ "reject", run_block },
		{ "queue", run_block },
		/* These only test, or load what we cannot foresee. */
		{ "limit", forget_registers },
		{ "quota", forget_registers },
		{ "connlimit", forget_registers },
		{ "numgen", forget_registers },
		{ "hash", forget_registers },
		{ "byteorder", forget_registers },
		{ "rt", forget_registers },
		{ "socket", forget_registers },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++)
		if (g_str_equal(kinds[i].name, name))
			return kinds[i].run;
	return run_unknown;
}

static unsigned int run_rule(struct run *run, const struct nlattr *expressions)
{
	struct rule rule = { run };
	const struct nlattr *item;

	mnl_attr_for_each_nested(item, expressions) {
		const char *name = netlink_text(netlink_find_nested(item, NFTA_EXPR_NAME, 0));
		enum truth goes_on =
			find_expression(name)(&rule, netlink_find_nested(item, NFTA_EXPR_DATA, 0));

		if (goes_on == NO)
			break;
		if (goes_on == MAYBE)
			add_outcomes(&rule, MAY_GO_ON);
	}
	if (!rule.is_concluded)
		add_outcomes(&rule, MAY_GO_ON);
	run->packet->mark = rule.next.mark;
	return rule.outcomes;
}

static unsigned int run_chain(struct run *run, const char *chain)
{
	const GPtrArray *rules = ruleset_get_rules(run->ruleset, run->table, chain);
	struct junction returned = { 0 }, *outer = run->returned;
	unsigned int outcomes = MAY_GO_ON;

	if (!rules || run->depth > MAX_DEPTH || (run->steps += rules->len + 1) > MAX_STEPS)
		return MAY_ALTER;
	run->depth++;
	run->returned = &returned;
	for (guint i = 0; i < rules->len && (outcomes & MAY_GO_ON); i++)
		outcomes = (outcomes & ~MAY_GO_ON) | run_rule(run, rules->pdata[i]);
	if (outcomes & MAY_GO_ON)
		join(&returned, run->packet->mark);
	run->packet->mark = returned.mark;
	run->returned = outer;
	run->depth--;
	return outcomes & MAY_GO_ON ? (outcomes & ~MAY_GO_ON) | MAY_RETURN : outcomes;
}

unsigned int expression_run_chain(struct ruleset *ruleset, const struct table *table,
				  const char *chain, struct packet *packet)
{
	struct run run = { ruleset, table, packet };
	struct mark before = packet->mark;
	unsigned int outcomes = run_chain(&run, chain);

	if (outcomes & MAY_RETURN)
		join(&run.accepted, packet->mark);
	join(&run.accepted, before);
	packet->mark = run.accepted.mark;
	return outcomes;
}
