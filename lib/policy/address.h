#pragma once

#include <netinet/in.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/socket.h>

/* IPv4 is held as ::ffff:a.b.c.d, so that no check can miss a mapped address. */
struct address {
	struct in6_addr ip;
	uint16_t port; /* in host order */
};

struct subnet {
	struct in6_addr ip;
	unsigned int bits; /* of the 128 */
};

enum { DNS_PORT = 53 };

/* Of one family. */
struct ip_range {
	struct in6_addr first, last;
};

struct port_range {
	uint16_t first, last;
};

/* An address as system calls take it. */
struct raw_address {
	union {
		struct sockaddr any;
		struct sockaddr_in in;
		struct sockaddr_in6 in6;
		struct sockaddr_storage storage;
	};
	socklen_t length;
};

struct address_text {
	char text[INET6_ADDRSTRLEN + sizeof("[]:65535")];
};

struct in6_addr ip_from_bytes(int family, const void *bytes);
struct in6_addr ip_any(int family);
struct in6_addr ip_loopback(int family);
int ip_family(const struct in6_addr *ip);
bool ip_equal(const struct in6_addr *a, const struct in6_addr *b);
bool ip_is_any(const struct in6_addr *ip);
bool ip_is_loopback(const struct in6_addr *ip);
/* False for what only has a meaning on one machine or link, and for groups. */
bool ip_is_routable(const struct in6_addr *ip);
bool ip_parse(const char *text, struct in6_addr *ip);
struct address_text ip_format(const struct in6_addr *ip);
unsigned int ip_key_hash(const void *ip);

bool address_equal(const struct address *a, const struct address *b);
/* For a GHashTable whose keys begin with a struct address. */
unsigned int address_key_hash(const void *address);
int address_key_equal(const void *a, const void *b);
/* IP:PORT or [IPV6]:PORT. */
bool address_parse(const char *text, struct address *address);
/* Accepts the lengths that the kernel's connect does. */
bool address_from_sockaddr(const struct sockaddr *raw, socklen_t length, struct address *address);
/* For a socket of this family. The address must be IPv4 if that is AF_INET. */
struct raw_address address_to_raw(const struct address *address, int family);
/* In the address's own family; returns the length. */
socklen_t address_export(const struct address *address, struct sockaddr_storage *out);
struct address_text address_format(const struct address *address);

/* These two return NULL, or what is wrong with the text. */
const char *port_range_parse(const char *text, struct port_range *range);
const char *subnet_parse(const char *text, struct subnet *subnet);
bool subnet_contains(const struct subnet *subnet, const struct in6_addr *ip);
struct ip_range subnet_to_range(const struct subnet *subnet);
bool ip_range_contains(const struct ip_range *range, const struct in6_addr *ip);
/* Returns a new string. */
char *subnet_format(const struct subnet *subnet);
