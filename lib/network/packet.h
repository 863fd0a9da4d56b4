#pragma once

#include "network/links.h"

/* An answer about a packet of which only a part is known. The lesser of two is their "and". */
enum truth { NO, MAYBE, YES };

enum { VALUE_SIZE = 80 }; /* all of nftables' registers */
enum { TCP_FLAGS_OFFSET = 13 };

/* Bytes, of which only the bits in the mask are known. The other bits are 0. */
struct value {
	uint8_t bytes[VALUE_SIZE], mask[VALUE_SIZE];
};

/* A packet's mark, of which only the bits in known are. The other bits are 0. */
struct mark {
	uint32_t bits, known;
};

/* What a rule can learn about one packet of a flow. */
struct packet {
	int family; /* AF_INET or AF_INET6 */
	uint8_t protocol;
	struct value network, transport; /* the headers */
	const struct link *in, *out;	 /* NULL if not known */
	uint32_t state; /* as "ct state" has it; 0 where connection tracking has yet to see it */
	uint8_t source_type, destination_type; /* RTN_LOCAL or RTN_UNICAST; 0 if not known */
	struct in6_addr source, destination;   /* as in the header; "any" if not known */
	bool is_translated;		       /* its flow has been given a new destination */
	bool is_routed;			       /* so a mark can no longer change its way */
	struct mark mark;
};

/* Fills in the family, the protocol and the headers. */
void packet_make(struct packet *packet, const struct tuple *flow, bool is_reply, bool is_first);
/* Whether its destination port, or else its source port, is in this range. */
enum truth packet_port_is_in(const struct packet *packet, bool destination, uint16_t first,
			     uint16_t last);

/* These take the size bytes at this offset. With NULL for bytes, they become unknown. */
void value_set(struct value *value, size_t offset, const void *bytes, size_t size);
enum truth value_equals(const struct value *value, size_t offset, const void *bytes, size_t size);
/* As big-endian numbers. */
enum truth value_is_below(const struct value *value, size_t offset, const void *bytes, size_t size);
enum truth value_is_above(const struct value *value, size_t offset, const void *bytes, size_t size);

static inline enum truth truth_of(bool certain)
{
	return certain ? YES : NO;
}

static inline enum truth truth_invert(enum truth truth, bool invert)
{
	return invert ? YES - truth : truth;
}

static inline enum truth truth_and(enum truth a, enum truth b)
{
	return MIN(a, b);
}

static inline enum truth truth_or(enum truth a, enum truth b)
{
	return MAX(a, b);
}
