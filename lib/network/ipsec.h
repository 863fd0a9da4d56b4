#pragma once

#include "policy/address.h"

/*
 * Whether a policy may encrypt or block what is sent to this address, or with NULL to any. True as
 * well if we cannot tell. queries is a NETLINK_XFRM socket.
 */
bool ipsec_covers(int queries, const struct in6_addr *ip);
