#pragma once

#include <glib.h>

#include "policy/address.h"

struct rule {
	struct subnet subnet;
	struct port_range ports;
	bool allows;
};

enum ruling { RULING_NONE, RULING_ALLOW, RULING_DENY };

/* SUBNET or SUBNET:PORTS, and with ports an IPv6 one in brackets. Returns NULL, or what is wrong.
 */
const char *rule_parse(const char *text, struct rule *rule);
/* Returns a new string. */
char *rule_format(const struct rule *rule);
/* What the narrowest of the struct rule that cover the address says. */
enum ruling rules_judge(const GArray *rules, const struct address *address);
