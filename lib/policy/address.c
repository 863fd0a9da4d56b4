/* The one address type, and subnets of it. */
#include "policy/address.h"

#include <arpa/inet.h>
#include <glib.h>
#include <stddef.h>
#include <string.h>

enum { V4_OFFSET = 12, V4_PREFIX_BITS = 96 };

struct in6_addr ip_from_bytes(int family, const void *bytes)
{
	struct in6_addr ip = { .s6_addr = { [10] = 0xff, [11] = 0xff } };

	if (family == AF_INET)
		memcpy(&ip.s6_addr[V4_OFFSET], bytes, sizeof(struct in_addr));
	else
		memcpy(&ip, bytes, sizeof(ip));
	return ip;
}

struct in6_addr ip_any(int family)
{
	return ip_from_bytes(family, &in6addr_any);
}

struct in6_addr ip_loopback(int family)
{
	static const uint8_t v4[] = { 127, 0, 0, 1 };

	return family == AF_INET ? ip_from_bytes(AF_INET, v4) : in6addr_loopback;
}

int ip_family(const struct in6_addr *ip)
{
	return IN6_IS_ADDR_V4MAPPED(ip) ? AF_INET : AF_INET6;
}

bool ip_equal(const struct in6_addr *a, const struct in6_addr *b)
{
	return IN6_ARE_ADDR_EQUAL(a, b);
}

bool ip_is_any(const struct in6_addr *ip)
{
	struct in6_addr any = ip_any(ip_family(ip));

	return ip_equal(ip, &any);
}

bool ip_is_loopback(const struct in6_addr *ip)
{
	return ip_family(ip) == AF_INET ? ip->s6_addr[V4_OFFSET] == 127 : IN6_IS_ADDR_LOOPBACK(ip);
}

bool ip_is_routable(const struct in6_addr *ip)
{
	const uint8_t *v4 = &ip->s6_addr[V4_OFFSET];

	if (ip_family(ip) == AF_INET6)
		return (ip->s6_addr32[0] || ip->s6_addr32[1] || ip->s6_addr32[2]) &&
		       !IN6_IS_ADDR_LINKLOCAL(ip) && !IN6_IS_ADDR_MULTICAST(ip);
	return v4[0] != 0 && v4[0] != 127 && !(v4[0] == 169 && v4[1] == 254) &&
	       (v4[0] & 0xf0) != 224 && ip->s6_addr32[3] != INADDR_BROADCAST;
}

bool ip_parse(const char *text, struct in6_addr *ip)
{
	int family = strchr(text, ':') ? AF_INET6 : AF_INET;
	struct in6_addr bytes;

	if (inet_pton(family, text, &bytes) != 1)
		return false;
	*ip = ip_from_bytes(family, &bytes);
	return true;
}

struct address_text ip_format(const struct in6_addr *ip)
{
	int family = ip_family(ip);
	struct address_text out;

	inet_ntop(family, &ip->s6_addr[family == AF_INET ? V4_OFFSET : 0], out.text,
		  sizeof(out.text));
	return out;
}

unsigned int ip_key_hash(const void *ip)
{
	const uint32_t *words = ((const struct in6_addr *)ip)->s6_addr32;

	return ((words[0] * 31 + words[1]) * 31 + words[2]) * 31 + ntohl(words[3]);
}

unsigned int address_key_hash(const void *address)
{
	return ip_key_hash(address) * 65599 + ((const struct address *)address)->port;
}

int address_key_equal(const void *a, const void *b)
{
	return address_equal(a, b);
}

bool address_parse(const char *text, struct address *address)
{
	const char *colon = strrchr(text, ':');
	size_t brackets = *text == '[' && colon && colon[-1] == ']';
	g_autofree char *ip =
		colon ? g_strndup(text + brackets, (gsize)(colon - text) - 2 * brackets) : NULL;
	guint64 port;

	if (!ip || (!brackets && strchr(ip, ':')) || !ip_parse(ip, &address->ip) ||
	    !g_ascii_string_to_unsigned(colon + 1, 10, 1, UINT16_MAX, &port, NULL))
		return false;
	address->port = (uint16_t)port;
	return true;
}

bool address_equal(const struct address *a, const struct address *b)
{
	return a->port == b->port && ip_equal(&a->ip, &b->ip);
}

bool address_from_sockaddr(const struct sockaddr *raw, socklen_t length, struct address *address)
{
	struct raw_address copy = { 0 };

	memcpy(&copy.storage, raw, MIN(length, sizeof(copy.storage)));
	if (copy.any.sa_family == AF_INET && length >= sizeof(copy.in))
		address->ip = ip_from_bytes(AF_INET, &copy.in.sin_addr);
	else if (copy.any.sa_family == AF_INET6 &&
		 length >= offsetof(struct sockaddr_in6, sin6_scope_id))
		address->ip = copy.in6.sin6_addr;
	else
		return false;
	address->port = ntohs(copy.in.sin_port);
	return true;
}

struct raw_address address_to_raw(const struct address *address, int family)
{
	struct raw_address raw = { .storage.ss_family = (sa_family_t)family };

	raw.in.sin_port = htons(address->port);
	if (family == AF_INET)
		raw.in.sin_addr.s_addr = address->ip.s6_addr32[3];
	else
		raw.in6.sin6_addr = address->ip;
	raw.length = family == AF_INET ? sizeof(raw.in) : sizeof(raw.in6);
	return raw;
}

socklen_t address_export(const struct address *address, struct sockaddr_storage *out)
{
	struct raw_address raw = address_to_raw(address, ip_family(&address->ip));

	*out = raw.storage;
	return raw.length;
}

struct address_text address_format(const struct address *address)
{
	struct address_text out;

	g_snprintf(out.text, sizeof(out.text),
		   ip_family(&address->ip) == AF_INET ? "%s:%u" : "[%s]:%u",
		   ip_format(&address->ip).text, address->port);
	return out;
}

const char *port_range_parse(const char *text, struct port_range *range)
{
	const char *dash = strchr(text, '-');
	g_autofree char *head = dash ? g_strndup(text, (gsize)(dash - text)) : g_strdup(text);
	guint64 first, last;

	if (!g_ascii_string_to_unsigned(head, 10, 1, UINT16_MAX, &first, NULL) ||
	    !g_ascii_string_to_unsigned(dash ? dash + 1 : head, 10, 1, UINT16_MAX, &last, NULL))
		return "a port must be a number from 1 to 65535";
	*range = (struct port_range){ (uint16_t)first, (uint16_t)last };
	return first <= last ? NULL : "a range must go from low to high";
}

const char *subnet_parse(const char *text, struct subnet *subnet)
{
	const char *slash = strchr(text, '/');
	g_autofree char *ip = slash ? g_strndup(text, (gsize)(slash - text)) : g_strdup(text);
	bool v4 = !strchr(ip, ':');
	guint64 bits = v4 ? 32 : 128;

	if (!ip_parse(ip, &subnet->ip))
		return "it does not start with an IPv4 or IPv6 address";
	if (slash && !g_ascii_string_to_unsigned(slash + 1, 10, 0, bits, &bits, NULL))
		return v4 ? "the prefix length must be a number from 0 to 32" :
			    "the prefix length must be a number from 0 to 128";
	subnet->bits = (unsigned int)bits + (v4 ? V4_PREFIX_BITS : 0);
	return NULL;
}

struct ip_range subnet_to_range(const struct subnet *subnet)
{
	struct ip_range range = { subnet->ip, subnet->ip };

	for (unsigned int byte = subnet->bits / 8; byte < sizeof(subnet->ip); byte++) {
		uint8_t open = byte == subnet->bits / 8 ? 0xff >> subnet->bits % 8 : 0xff;

		range.first.s6_addr[byte] &= (uint8_t)~open;
		range.last.s6_addr[byte] |= open;
	}
	return range;
}

/* ::/0 means all of IPv6, not IPv4 as well. */
bool ip_range_contains(const struct ip_range *range, const struct in6_addr *ip)
{
	return memcmp(&range->first, ip, sizeof(*ip)) <= 0 &&
	       memcmp(ip, &range->last, sizeof(*ip)) <= 0 &&
	       ip_family(&range->first) == ip_family(ip);
}

bool subnet_contains(const struct subnet *subnet, const struct in6_addr *ip)
{
	struct ip_range range = subnet_to_range(subnet);

	return ip_range_contains(&range, ip);
}

char *subnet_format(const struct subnet *subnet)
{
	char ip[INET6_ADDRSTRLEN];

	if (subnet->bits == 128)
		return g_strdup(ip_format(&subnet->ip).text);
	if (subnet->bits >= V4_PREFIX_BITS && ip_family(&subnet->ip) == AF_INET)
		return g_strdup_printf("%s/%u", ip_format(&subnet->ip).text,
				       subnet->bits - V4_PREFIX_BITS);
	inet_ntop(AF_INET6, &subnet->ip, ip, sizeof(ip));
	return g_strdup_printf("%s/%u", ip, subnet->bits);
}
