#pragma once

#include "model/container.h"
#include "policy/address.h"

/* The address that the host sends from to a subnet. It is "any" if we cannot tell. */
struct source_rule {
	struct subnet to;
	struct in6_addr source;
};

/* Follows which source address the host chooses for each destination. */
struct sources;

/* Returns NULL on failure. */
struct sources *sources_new(struct b4ns_container *container, container_fn changed);
void sources_free(struct sources *sources);
/* The struct source_rule, of which the first that matches holds. None if there are too many. */
const GArray *sources_get_rules(const struct sources *sources);
