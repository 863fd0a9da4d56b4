#pragma once

#include "bypass4netns.h"
#include "policy/address.h"

/* Whether the host's resolv.conf names this server. */
bool standalone_is_resolver(struct b4ns_context *context, const struct in6_addr *ip);
