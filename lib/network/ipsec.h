#pragma once

#include "network/packet.h"

/*
 * Whether a policy encrypts or blocks this flow, or with NULL any. MAYBE if they cannot be read.
 * queries is a NETLINK_XFRM socket.
 */
enum truth ipsec_covers(int queries, const struct tuple *flow);
