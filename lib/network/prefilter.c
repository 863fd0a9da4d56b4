/* Picks, from the tests with which an nftables rule begins, the one that compares the most bits. */
#include "network/prefilter.h"

#include <linux/netfilter/nf_tables.h>

const struct nlattr *nftables_find_value(const struct nlattr *nest, uint16_t type, size_t size)
{
	return netlink_find_nested(netlink_find_nested(nest, type, 0), NFTA_DATA_VALUE, size);
}

const uint8_t *nftables_find_bytes(const struct nlattr *nest, uint16_t type, size_t size)
{
	const struct nlattr *value = nftables_find_value(nest, type, size);

	return value ? mnl_attr_get_payload(value) : NULL;
}

/* A field of the headers that a rule has loaded, and may have masked. */
struct field {
	int offset; /* -1 if there is none */
	uint32_t size, in_register;
	const uint8_t *mask; /* or NULL */
};

/* The end of an address tells more addresses apart than its start, or than a port does. */
static void choose_word(struct prefilter *best, const struct field *field,
			const struct nlattr *compare)
{
	const uint8_t *bytes = nftables_find_bytes(compare, NFTA_CMP_DATA, field->size);
	uint8_t mask[sizeof(uint32_t)] = { 0 }, bits[sizeof(uint32_t)] = { 0 };
	size_t end = field->size, start;
	uint32_t word;

	if (!bytes || netlink_number(compare, NFTA_CMP_OP, NFT_CMP_NEQ) != NFT_CMP_EQ ||
	    netlink_number(compare, NFTA_CMP_SREG, 0) != field->in_register)
		return;
	while (end && field->mask && !field->mask[end - 1])
		end--;
	start = MAX(end, sizeof(word)) - sizeof(word);
	for (size_t i = start; i < end; i++) {
		mask[i - start] = field->mask ? field->mask[i] : UINT8_MAX;
		bits[i - start] = bytes[i];
	}
	memcpy(&word, mask, sizeof(word));
	if (__builtin_popcount(word) <= __builtin_popcount(best->mask))
		return;
	best->offset = (uint32_t)field->offset + (uint32_t)start;
	best->mask = word;
	memcpy(&best->bits, bits, sizeof(word));
}

static bool only_masks(const struct field *field, const struct nlattr *bitwise)
{
	static const uint8_t zeros[VALUE_SIZE];
	const uint8_t *flips = nftables_find_bytes(bitwise, NFTA_BITWISE_XOR, field->size);

	return field->offset >= 0 && !field->mask && flips &&
	       memcmp(flips, zeros, field->size) == 0 &&
	       nftables_find_bytes(bitwise, NFTA_BITWISE_MASK, field->size) &&
	       netlink_number(bitwise, NFTA_BITWISE_SREG, 0) == field->in_register &&
	       netlink_number(bitwise, NFTA_BITWISE_DREG, 0) == field->in_register;
}

struct prefilter prefilter_find(const struct nlattr *expressions)
{
	struct prefilter best = { 0 };
	struct field field = { -1 };
	const struct nlattr *item;

	mnl_attr_for_each_nested(item, expressions) {
		const char *kind = netlink_text(netlink_find_nested(item, NFTA_EXPR_NAME, 0));
		const struct nlattr *settings = netlink_find_nested(item, NFTA_EXPR_DATA, 0);
		uint32_t target = netlink_number(settings, NFTA_PAYLOAD_DREG, 0);
		uint32_t size = netlink_number(settings, NFTA_PAYLOAD_LEN, 0);

		if (g_str_equal(kind, "payload") && target)
			field = (struct field){
				packet_find_field(netlink_number(settings, NFTA_PAYLOAD_BASE, 0),
						  netlink_number(settings, NFTA_PAYLOAD_OFFSET, 0),
						  size),
				size, target
			};
		else if (g_str_equal(kind, "bitwise") && only_masks(&field, settings))
			field.mask = nftables_find_bytes(settings, NFTA_BITWISE_MASK, field.size);
		else if (g_str_equal(kind, "cmp") && field.offset >= 0)
			choose_word(&best, &field, settings);
		else if (g_str_equal(kind, "cmp") || g_str_equal(kind, "bitwise") ||
			 (target && (g_str_equal(kind, "meta") || g_str_equal(kind, "ct"))))
			field.offset =
				-1; /* those two name their target register as payload does */
		else
			break;
	}
	return best;
}
