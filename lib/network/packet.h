#pragma once

#include "network/links.h"

/* An answer about a packet of which only a part is known. The lesser of two is their "and". */
enum truth { NO, MAYBE, YES };

enum { VALUE_SIZE = 80 }; /* all of nftables' registers */
/* Where a packet's headers are kept in one such value. */
enum { NETWORK_HEADER = 0, TRANSPORT_HEADER = 40, LINK_HEADER = 60, HEADERS_END = 74 };
enum { TCP_FLAGS = TRANSPORT_HEADER + 13, ETHER_TYPE = LINK_HEADER + 12 };

/* Bytes, of which only the bits in the mask are known. The other bits are 0. */
struct value {
	uint8_t bytes[VALUE_SIZE], mask[VALUE_SIZE];
};

/* A packet's mark, of which only the bits in known are. The other bits are 0. */
struct mark {
	uint32_t bits, known;
};

/* What a rule can learn about one packet. */
struct packet {
	uint8_t family;	  /* NFPROTO_IPV4, _IPV6 or _ARP */
	uint8_t protocol; /* IPPROTO_ */
	struct value headers;
	struct in6_addr source, destination;   /* as in the header; "any" if not known */
	uint8_t source_type, destination_type; /* RTN_LOCAL or RTN_UNICAST; 0 if not known */
	const struct link *in, *out;	       /* NULL if not known */
	uint32_t state; /* as "ct state" has it; 0 where connection tracking has yet to see it */
	bool is_translated;  /* its flow has been given a new destination */
	bool has_route_back; /* its source is known to be routed through in */
	struct mark mark;
};

/* Makes a packet of which only the family and the protocol are known. */
struct packet packet_make(uint8_t family, uint8_t protocol);
size_t packet_address_offset(const struct packet *packet, bool is_destination);
/* A port of 0 is one that the kernel will pick, if is_ephemeral, or else any. */
void packet_set_end(struct packet *packet, bool is_destination, const struct address *end,
		    bool is_ephemeral);
/* Whether its destination port, or else its source port, is in this range. */
enum truth packet_port_is_in(const struct packet *packet, bool destination, uint16_t first,
			     uint16_t last);

/* The offset in its headers of what a "payload" expression loads, or -1 if it is not there. */
int packet_find_field(uint32_t base, uint32_t offset, uint32_t size);

/* These take the size bytes at this offset. With NULL for bytes, they become unknown. */
void value_set(struct value *value, size_t offset, const void *bytes, size_t size);
enum truth value_equals(const struct value *value, size_t offset, const void *bytes, size_t size);
/* Whether the bits in the mask, which may be NULL for all, give these bytes. */
enum truth value_equals_masked(const struct value *value, size_t offset, const uint8_t *bytes,
			       const uint8_t *mask, size_t size);
/* As big-endian numbers. */
enum truth value_is_below(const struct value *value, size_t offset, const void *bytes, size_t size);
enum truth value_is_above(const struct value *value, size_t offset, const void *bytes, size_t size);

/* What rules may do with a packet or a flow. A result is a set of these. */
enum outcome {
	MAY_ACCEPT = 1 << 0,
	MAY_MASQUERADE = 1 << 1,
	MAY_DROP = 1 << 2,
	MAY_REJECT = 1 << 3,
	MAY_ALTER = 1 << 4,  /* translate, queue, or do what we do not know */
	MAY_LOG = 1 << 5,    /* or do something else that has no bearing on its way */
	MAY_MARK = 1 << 6,   /* before it is routed */
	MAY_CHANGE = 1 << 7, /* the result itself, without an event */
	MAY_BLOCK = MAY_DROP | MAY_REJECT,
	ENDS_CHAIN = MAY_ACCEPT | MAY_MASQUERADE | MAY_BLOCK,
};

static inline bool mark_is_clear(struct mark mark)
{
	return !mark.bits && mark.known == UINT32_MAX;
}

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
