/* The packets that a flow would have, with the bits that cannot be foreseen left unknown. */
#include "network/packet.h"

#include <net/ethernet.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <string.h>

#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>

void value_set(struct value *value, size_t offset, const void *bytes, size_t size)
{
	memset(value->mask + offset, bytes ? 0xff : 0, size);
	if (bytes)
		memcpy(value->bytes + offset, bytes, size);
	else
		memset(value->bytes + offset, 0, size);
}

enum truth value_equals_masked(const struct value *value, size_t offset, const uint8_t *bytes,
			       const uint8_t *mask, size_t size)
{
	enum truth truth = YES;

	for (size_t i = 0; i < size; i++) {
		uint8_t wanted = mask ? mask[i] : UINT8_MAX, known = value->mask[offset + i];

		if ((value->bytes[offset + i] & wanted) != (bytes[i] & (known | ~wanted)))
			return NO;
		if (wanted & ~known)
			truth = MAYBE;
	}
	return truth;
}

enum truth value_equals(const struct value *value, size_t offset, const void *bytes, size_t size)
{
	return value_equals_masked(value, offset, bytes, NULL, size);
}

/* Compares the least and the most that the value can be. */
static enum truth has_order(const struct value *value, size_t offset, const void *bytes,
			    size_t size, bool above)
{
	uint8_t most[VALUE_SIZE];
	bool at_least, at_most;

	for (size_t i = 0; i < size; i++)
		most[i] = value->bytes[offset + i] | (uint8_t)~value->mask[offset + i];
	at_least = (above ? memcmp(value->bytes + offset, bytes, size) :
			    memcmp(bytes, value->bytes + offset, size)) > 0;
	at_most = (above ? memcmp(most, bytes, size) : memcmp(bytes, most, size)) > 0;
	return at_least == at_most ? truth_of(at_least) : MAYBE;
}

enum truth value_is_below(const struct value *value, size_t offset, const void *bytes, size_t size)
{
	return has_order(value, offset, bytes, size, false);
}

enum truth value_is_above(const struct value *value, size_t offset, const void *bytes, size_t size)
{
	return has_order(value, offset, bytes, size, true);
}

enum truth packet_port_is_in(const struct packet *packet, bool destination, uint16_t first,
			     uint16_t last)
{
	size_t offset = TRANSPORT_HEADER + (destination ? sizeof(first) : 0);
	uint16_t low = htons(first), high = htons(last);

	return truth_invert(truth_or(value_is_below(&packet->headers, offset, &low, sizeof(low)),
				     value_is_above(&packet->headers, offset, &high, sizeof(high))),
			    true);
}

int packet_find_field(uint32_t base, uint32_t offset, uint32_t size)
{
	static const struct {
		uint32_t start, end;
	} headers[] = {
		[NFT_PAYLOAD_LL_HEADER] = { LINK_HEADER, HEADERS_END },
		[NFT_PAYLOAD_NETWORK_HEADER] = { NETWORK_HEADER, TRANSPORT_HEADER },
		[NFT_PAYLOAD_TRANSPORT_HEADER] = { TRANSPORT_HEADER, LINK_HEADER },
	};

	if (base >= G_N_ELEMENTS(headers) ||
	    (uint64_t)offset + size > headers[base].end - headers[base].start)
		return -1;
	return (int)(headers[base].start + offset);
}

struct packet packet_make(uint8_t family, uint8_t protocol)
{
	enum { IPV4_WITHOUT_OPTIONS = 0x45 };
	struct packet packet = { family, protocol };
	struct value *headers = &packet.headers;
	uint16_t type = htons(family == NFPROTO_IPV4 ? ETHERTYPE_IP :
			      family == NFPROTO_IPV6 ? ETHERTYPE_IPV6 :
						       ETHERTYPE_ARP);

	value_set(headers, ETHER_TYPE, &type, sizeof(type));
	if (family == NFPROTO_IPV6)
		value_set(headers, offsetof(struct ip6_hdr, ip6_nxt), &protocol, 1);
	if (family == NFPROTO_IPV4) {
		uint16_t not_a_fragment = htons(IP_MF | IP_OFFMASK);

		value_set(headers, NETWORK_HEADER, &(uint8_t){ IPV4_WITHOUT_OPTIONS }, 1);
		value_set(headers, offsetof(struct iphdr, protocol), &protocol, 1);
		memcpy(headers->mask + offsetof(struct iphdr, frag_off), &not_a_fragment,
		       sizeof(not_a_fragment));
	}
	return packet;
}

size_t packet_address_offset(const struct packet *packet, bool is_destination)
{
	if (packet->family == NFPROTO_IPV4)
		return is_destination ? offsetof(struct iphdr, daddr) :
					offsetof(struct iphdr, saddr);
	return is_destination ? offsetof(struct ip6_hdr, ip6_dst) :
				offsetof(struct ip6_hdr, ip6_src);
}

void packet_set_end(struct packet *packet, bool is_destination, const struct address *end,
		    bool is_ephemeral)
{
	enum { FROM_32768 = 0x80 };
	size_t size = ip_size(ip_family(&end->ip));
	size_t port_offset = TRANSPORT_HEADER + (is_destination ? sizeof(uint16_t) : 0);
	uint16_t port = htons(end->port);

	*(is_destination ? &packet->destination : &packet->source) = end->ip;
	if (!ip_is_any(&end->ip))
		value_set(&packet->headers, packet_address_offset(packet, is_destination),
			  &end->ip.s6_addr[sizeof(end->ip) - size], size);
	/* If nothing were known of an ephemeral port, a rule for port 22 might hit every reply. */
	if (port)
		value_set(&packet->headers, port_offset, &port, sizeof(port));
	else if (is_ephemeral)
		packet->headers.bytes[port_offset] = packet->headers.mask[port_offset] = FROM_32768;
}
