#pragma once

#include <libmnl/libmnl.h>
#include <linux/rtnetlink.h>
#include <stdbool.h>
#include <stdint.h>

#include "policy/address.h"

#define NETLINK_GROUP(group) (1U << ((group)-1))
#define ROUTE_EVENTS                                                              \
	(NETLINK_GROUP(RTNLGRP_LINK) | NETLINK_GROUP(RTNLGRP_IPV4_IFADDR) |       \
	 NETLINK_GROUP(RTNLGRP_IPV6_IFADDR) | NETLINK_GROUP(RTNLGRP_IPV4_ROUTE) | \
	 NETLINK_GROUP(RTNLGRP_IPV6_ROUTE) | NETLINK_GROUP(RTNLGRP_IPV4_RULE) |   \
	 NETLINK_GROUP(RTNLGRP_IPV6_RULE) | NETLINK_GROUP(RTNLGRP_NEXTHOP) |      \
	 NETLINK_GROUP(RTNLGRP_TC) | NETLINK_GROUP(RTNLGRP_IPV4_NETCONF))

union netlink_request {
	struct nlmsghdr header;
	char room[1024]; /* enough for two nftables names */
};

typedef void (*netlink_fn)(const struct nlmsghdr *message, void *data);

static inline size_t ip_size(int family)
{
	return family == AF_INET ? sizeof(struct in_addr) : sizeof(struct in6_addr);
}

/* Returns a non-blocking socket that hears these groups, or a negative errno. Safe in a helper. */
int netlink_open(int protocol, uint32_t groups);
/* Starts the request, and returns its zeroed family header. */
void *netlink_begin(union netlink_request *request, uint16_t type, uint16_t flags, size_t size);
void netlink_put_ip(union netlink_request *request, uint16_t type, const struct in6_addr *ip);
/* Passes each message of the answer to visit. -E2BIG for an answer beyond our bound. */
int netlink_ask(int fd, union netlink_request *request, netlink_fn visit, void *data);
/* NULL unless the message has this attribute, with at least this size. */
const struct nlattr *netlink_find(const struct nlmsghdr *message, size_t header_size, uint16_t type,
				  size_t size);
/* The same within a nested attribute, which may be NULL. */
const struct nlattr *netlink_find_nested(const struct nlattr *nest, uint16_t type, size_t size);
/* An attribute's string, or "" if it is NULL or holds none. */
const char *netlink_text(const struct nlattr *attribute);
/* A big-endian number within a nested attribute, as netfilter has them; or the fallback. */
uint32_t netlink_number(const struct nlattr *nest, uint16_t type, uint32_t fallback);
/*
 * Passes each pending event to visit, which may be NULL. Returns whether there were any, or
 * -ENOBUFS if some have been lost.
 */
int netlink_read_events(int fd, netlink_fn visit, void *data);

static inline bool netlink_drain(int fd)
{
	return netlink_read_events(fd, NULL, NULL);
}
