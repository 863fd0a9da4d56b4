#pragma once

#include "network/prefilter.h"

/* A namespace's nftables rules. What it returns lasts until ruleset_read_events(). */
struct ruleset;

/* Of a chain or a set. */
struct object_name {
	uint8_t family; /* NFPROTO_ */
	const char *table, *name;
};

struct base_chain {
	struct object_name name;
	uint32_t hook;
	int32_t priority;
	const struct nlattr *devices; /* its NFTA_CHAIN_HOOK */
	bool is_nat, drops;
	const char *entries; /* of its table, if that is one of legacy iptables; or NULL */
	uint32_t start;
};

struct nft_rule {
	struct nlattr *expressions;
	struct prefilter prefilter;
	uint64_t handle;
};

/* Borrows two NETLINK_NETFILTER sockets, of which the second hears NFNLGRP_NFTABLES. */
struct ruleset *ruleset_new(int queries, int events);
void ruleset_free(struct ruleset *ruleset);
/* Forgets what has changed. Returns whether anything may have. */
bool ruleset_read_events(struct ruleset *ruleset);

/* The struct base_chain of the tables that are not dormant. */
const GArray *ruleset_get_base_chains(struct ruleset *ruleset);
/* The struct nft_rule of a chain. */
const GArray *ruleset_get_rules(struct ruleset *ruleset, const struct object_name *chain);
/*
 * Whether the key at this offset is in the set. Each element that may match adds a copy of its
 * NFTA_SET_ELEM_DATA to data, unless that is NULL. If the result is YES, the last one does match.
 */
enum truth ruleset_lookup(struct ruleset *ruleset, const struct object_name *name,
			  const struct value *key, size_t offset, GPtrArray *data);
/* As ipset_has(). */
enum truth ruleset_lookup_ipset(struct ruleset *ruleset, uint16_t index, const struct in6_addr *ip);

enum ruleset_check {
	RULESET_STABLE,
	RULESET_VOLATILE, /* packets, time or the ipset tool may change it without an event */
	RULESET_CHANGING, /* a transaction came between, so ask again */
	RULESET_UNREADABLE,
};

/* How far the answers since the last call can be trusted. The functions above never fail. */
enum ruleset_check ruleset_check(struct ruleset *ruleset);
