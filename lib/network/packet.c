/* The packets that a flow would have, with the bits that cannot be foreseen left unknown. */
#include "network/packet.h"

#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/tcp.h>
#include <string.h>

void value_set(struct value *value, size_t offset, const void *bytes, size_t size)
{
	memset(value->mask + offset, bytes ? 0xff : 0, size);
	if (bytes)
		memcpy(value->bytes + offset, bytes, size);
	else
		memset(value->bytes + offset, 0, size);
}

enum truth value_equals(const struct value *value, size_t offset, const void *bytes, size_t size)
{
	enum truth truth = YES;

	for (size_t i = 0; i < size; i++) {
		if ((((const uint8_t *)bytes)[i] & value->mask[offset + i]) !=
		    value->bytes[offset + i])
			return NO;
		if (value->mask[offset + i] != 0xff)
			truth = MAYBE;
	}
	return truth;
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
	size_t offset = destination ? sizeof(first) : 0;
	uint16_t low = htons(first), high = htons(last);

	return truth_invert(
		truth_or(value_is_below(&packet->transport, offset, &low, sizeof(low)),
			 value_is_above(&packet->transport, offset, &high, sizeof(high))),
		true);
}

static void put_end(struct packet *packet, bool destination, const struct address *end)
{
	bool ipv4 = packet->family == AF_INET;
	size_t size = ipv4 ? sizeof(struct in_addr) : sizeof(struct in6_addr);
	size_t source = ipv4 ? offsetof(struct iphdr, saddr) : offsetof(struct ip6_hdr, ip6_src);
	uint16_t port = htons(end->port);

	*(destination ? &packet->destination : &packet->source) = end->ip;
	if (!ip_is_any(&end->ip))
		value_set(&packet->network, source + (destination ? size : 0),
			  &end->ip.s6_addr[sizeof(end->ip) - size], size);
	if (port)
		value_set(&packet->transport, destination ? sizeof(port) : 0, &port, sizeof(port));
}

void packet_make(struct packet *packet, const struct tuple *flow, bool is_reply, bool is_first)
{
	enum { FROM_32768 = 0x80 };
	size_t local_port = is_reply ? sizeof(uint16_t) : 0;
	struct value *transport = &packet->transport;

	*packet =
		(struct packet){ ip_family(&flow->peer.ip), flow->udp ? IPPROTO_UDP : IPPROTO_TCP };
	value_set(&packet->network,
		  packet->family == AF_INET ? offsetof(struct iphdr, protocol) :
					      offsetof(struct ip6_hdr, ip6_nxt),
		  &packet->protocol, 1);
	put_end(packet, is_reply, &flow->local);
	put_end(packet, !is_reply, &flow->peer);
	/* The kernel is to pick the port. Or else a rule for port 22 might apply to every reply. */
	if (!flow->local.port)
		transport->bytes[local_port] = transport->mask[local_port] = FROM_32768;
	if (!flow->udp) {
		transport->mask[TCP_FLAGS_OFFSET] =
			TH_SYN | TH_ACK | TH_URG | (is_first ? TH_FIN | TH_RST : 0);
		transport->bytes[TCP_FLAGS_OFFSET] =
			(is_first ? TH_SYN : 0) | (is_first && !is_reply ? 0 : TH_ACK);
	}
}
