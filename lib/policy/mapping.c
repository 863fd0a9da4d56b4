/* Published ports as text, and which host address serves which listener. */
#include "policy/mapping.h"

#include <string.h>

static const char *parse_host_ip(char *text, struct in6_addr *ip)
{
	size_t length = strlen(text);

	if (length >= 2 && text[0] == '[' && text[length - 1] == ']') {
		text[length - 1] = '\0';
		text++;
	} else if (strchr(text, ':')) {
		return "expected [IP:]HOST:CONTAINER, with an IPv6 address in brackets";
	}
	return ip_parse(text, ip) ? NULL : "the host address is not an IPv4 or IPv6 address";
}

/* Cuts the text at the last separator, and returns what followed it. */
static char *cut_last(char *text, char separator)
{
	char *found = strrchr(text, separator);

	if (!found)
		return NULL;
	*found = '\0';
	return found + 1;
}

const char *mapping_parse(const char *text, GArray *mappings)
{
	g_autofree char *head = g_strdup(text);
	const char *protocol = cut_last(head, '/'), *problem = NULL;
	char *inner_text = cut_last(head, ':'), *outer_text = cut_last(head, ':');
	struct in6_addr ip = ip_any(AF_INET6);
	struct port_range outer, inner;
	bool udp = protocol && g_ascii_strcasecmp(protocol, "udp") == 0;

	if (protocol && !udp && g_ascii_strcasecmp(protocol, "tcp") != 0)
		return "only tcp and udp ports can be published";
	if (!inner_text)
		return "expected [IP:]HOST:CONTAINER, such as 8080:80";
	if (outer_text)
		problem = parse_host_ip(head, &ip);
	if (!problem)
		problem = port_range_parse(outer_text ? outer_text : head, &outer);
	if (!problem)
		problem = port_range_parse(inner_text, &inner);
	if (problem)
		return problem;
	if (outer.last - outer.first != inner.last - inner.first)
		return "the two ranges must be equally long";

	for (int i = 0; outer.first + i <= outer.last; i++) {
		struct mapping mapping = { { ip, (uint16_t)(outer.first + i) },
					   (uint16_t)(inner.first + i),
					   udp };

		g_array_append_val(mappings, mapping);
	}
	return NULL;
}

char *mapping_format(const struct mapping *mapping)
{
	const char *protocol = mapping->udp ? "udp" : "tcp";

	if (IN6_IS_ADDR_UNSPECIFIED(&mapping->host.ip))
		return g_strdup_printf("%u:%u/%s", mapping->host.port, mapping->container_port,
				       protocol);
	return g_strdup_printf("%s:%u/%s", address_format(&mapping->host).text,
			       mapping->container_port, protocol);
}

bool mapping_shares_host(const struct mapping *a, const struct mapping *b)
{
	return a->udp == b->udp && address_equal(&a->host, &b->host);
}

bool mapping_equal(const struct mapping *a, const struct mapping *b)
{
	return a->container_port == b->container_port && mapping_shares_host(a, b);
}

/* As with address translation in the kernel, a connection keeps its family. */
bool mapping_place(const struct mapping *mapping, const struct binding *inside,
		   struct binding *host)
{
	struct binding offered = { .address = mapping->host, .udp = mapping->udp };
	bool v4 = binding_takes_family(inside, AF_INET) && binding_takes_family(&offered, AF_INET);
	bool v6 =
		binding_takes_family(inside, AF_INET6) && binding_takes_family(&offered, AF_INET6);

	if (mapping->container_port != inside->address.port || mapping->udp != inside->udp ||
	    !(v4 || v6))
		return false;
	*host = offered;
	if (!v6 && ip_is_any(&host->address.ip))
		host->address.ip = ip_any(AF_INET);
	host->v6only = !v4;
	return true;
}

int binding_protocol(const struct binding *binding)
{
	return binding->udp ? IPPROTO_UDP : IPPROTO_TCP;
}

bool binding_takes_family(const struct binding *binding, int family)
{
	const struct in6_addr *ip = &binding->address.ip;

	return ip_family(ip) == family || (IN6_IS_ADDR_UNSPECIFIED(ip) && !binding->v6only);
}

/* The destination is taken to be an address of the listener's machine. */
bool binding_takes(const struct binding *binding, const struct address *destination)
{
	const struct in6_addr *ip = &binding->address.ip;

	return binding->address.port == destination->port &&
	       binding_takes_family(binding, ip_family(&destination->ip)) &&
	       (ip_is_any(ip) || ip_equal(ip, &destination->ip));
}

bool binding_equal(const struct binding *a, const struct binding *b)
{
	return a->v6only == b->v6only && a->udp == b->udp &&
	       address_equal(&a->address, &b->address);
}
