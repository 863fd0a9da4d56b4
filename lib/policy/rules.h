#pragma once

#include <glib.h>

#include "policy/address.h"

struct rule {
	struct subnet subnet;
	struct port_range ports; /* from 0 if it names none */
	bool allows;
	bool is_lan, is_default; /* in place of the subnet */
};

/* SUBNET or "lan", with an optional :PORTS and then IPv6 in brackets. NULL, or what is wrong. */
const char *rule_parse(const char *text, struct rule *rule);
/* Returns a new string. */
char *rule_format(const struct rule *rule);
/* As a setting, such as "deny=lan". Returns a new string. */
char *rule_describe(const struct rule *rule);

/* An address that the network stack takes for another. */
struct alias {
	struct in6_addr name;
	struct in6_addr host; /* the host's main address of that family */
	bool is_loopback;     /* it leads to the host's loopback, which no rule on host may open */
};

/* What rules mean depends on where a container is. */
struct surroundings {
	GArray *networks;  /* struct subnet: those that it shares with other containers */
	GArray *host;	   /* struct in6_addr */
	GArray *aliases;   /* struct alias */
	GArray *resolvers; /* struct in6_addr: its name servers */
};

/* A rule, or a part of one, as it applies to one container. */
struct clause {
	struct ip_range range;
	struct rule rule;
};

/* A new array of the struct clause for these struct rule. The first that matches decides. */
GArray *rules_expand(const GArray *rules, const struct surroundings *around);
/* The rule that denies the address, or NULL. "lan" and the default spare the container's own. */
const struct rule *clauses_find_denial(const GArray *clauses, const struct address *address,
				       bool is_own);
