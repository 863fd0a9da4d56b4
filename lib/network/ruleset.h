#pragma once

#include <glib.h>

#include "network/packet.h"

/* A namespace's nftables rules. Free it when they change. All that it returns is its own. */
struct ruleset;

struct table {
	uint8_t family; /* NFPROTO_ */
	const char *name;
};

struct base_chain {
	struct table table;
	const char *name;
	uint32_t hook;
	int32_t priority;
	bool is_nat, drops;
};

struct element {
	const uint8_t *key;	   /* NULL for the one that catches all else */
	const uint8_t *last;	   /* of a range in several fields, or NULL */
	const struct nlattr *data; /* of a map, or NULL */
	bool ends_interval;
};

struct set {
	uint32_t flags; /* NFT_SET_ */
	uint32_t key_size;
	GArray *elements; /* struct element; in order, if they are intervals */
};

/* Borrows a NETLINK_NETFILTER socket. */
struct ruleset *ruleset_new(int queries);
void ruleset_free(struct ruleset *ruleset);

/* As ipset_has(). IP sets change without an event, so the ruleset notes that it has used one. */
enum truth ruleset_test_ipset(struct ruleset *ruleset, uint16_t index, const struct in6_addr *ip);
bool ruleset_has_used_ipset(const struct ruleset *ruleset);

/* Each of these returns NULL if the kernel's answer cannot be had. */
const GArray *ruleset_get_base_chains(struct ruleset *ruleset);
/* The NFTA_RULE_EXPRESSIONS attribute of each rule. */
const GPtrArray *ruleset_get_rules(struct ruleset *ruleset, const struct table *table,
				   const char *chain);
const struct set *ruleset_get_set(struct ruleset *ruleset, const struct table *table,
				  const char *name);
