#pragma once

#include "model/container.h"

struct standalone *standalone_new(void);
void standalone_free(struct standalone *standalone);

/* In standalone mode, gives a container that has no network an uplink. */
void standalone_prepare(struct b4ns_container *container);
/* Whether the host's resolv.conf names this server. */
bool standalone_is_resolver(struct b4ns_container *container, const struct in6_addr *ip);
