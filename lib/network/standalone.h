#pragma once

#include "network/routes.h"

/* Gives a namespace an uplink that leads nowhere. Returns its index, or a negative errno. */
int standalone_make_uplink(struct routes *routes, bool with_ipv6);
/* Whether the host's resolv.conf names this server. */
bool standalone_is_resolver(struct b4ns_context *context, const struct in6_addr *ip);
