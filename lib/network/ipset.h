#pragma once

#include "network/packet.h"

/* Whether the set with this index has the address, as far as a NETLINK_NETFILTER socket tells. */
enum truth ipset_has(int queries, uint16_t index, const struct in6_addr *ip);
