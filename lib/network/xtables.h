#pragma once

#include "network/packet.h"

/* Whether the packet meets an iptables match, given the data of an nftables "match" expression. */
enum truth xtables_match(const struct nlattr *settings, const struct packet *packet);
