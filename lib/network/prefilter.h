#pragma once

#include <string.h>

#include "network/packet.h"

/*
 * Bits that the word at this offset of a packet's headers must have for a rule to do anything. That
 * is far quicker to test than the rule's expressions, which matters for ban lists.
 */
struct prefilter {
	uint32_t offset, mask, bits;
};

/* The NFTA_DATA_VALUE within this attribute, if it has at least this size; or NULL. */
const struct nlattr *nftables_find_value(const struct nlattr *nest, uint16_t type, size_t size);
const uint8_t *nftables_find_bytes(const struct nlattr *nest, uint16_t type, size_t size);

/* For a rule's NFTA_RULE_EXPRESSIONS. */
struct prefilter prefilter_find(const struct nlattr *expressions);

static inline bool prefilter_passes(const struct prefilter *prefilter, const struct value *headers)
{
	uint32_t bits, known;

	memcpy(&bits, headers->bytes + prefilter->offset, sizeof(bits));
	memcpy(&known, headers->mask + prefilter->offset, sizeof(known));
	return !((bits ^ prefilter->bits) & prefilter->mask & known);
}
