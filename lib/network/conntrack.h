#pragma once

#include "policy/decide.h"

/*
 * Turns a TCP flow that has begun into what NAT has made of it, in the namespace of this
 * NETLINK_NETFILTER socket. A flow that is not tracked there stays as it is.
 */
void conntrack_translate(int queries, struct tuple *flow);
