/* Destination rules. Their order means nothing, so that flags, files and layers can be mixed. */
#include "policy/rules.h"

#include <string.h>

const char *rule_parse(const char *text, struct rule *rule)
{
	g_autofree char *copy = g_strdup(text);
	char *subnet = copy, *ports = NULL, *colon = strchr(copy, ':');
	const char *problem;

	if (*copy == '[') {
		char *end = strchr(++subnet, ']');

		if (!end || (end[1] && end[1] != ':'))
			return "expected [IPV6/BITS]:PORT";
		*end = '\0';
		ports = end[1] ? end + 2 : NULL;
	} else if (colon && colon == strrchr(copy, ':')) {
		*colon = '\0';
		ports = colon + 1;
	}
	rule->ports = (struct port_range){ 0, UINT16_MAX };
	problem = subnet_parse(subnet, &rule->subnet);
	return problem || !ports ? problem : port_range_parse(ports, &rule->ports);
}

char *rule_format(const struct rule *rule)
{
	g_autofree char *subnet = subnet_format(&rule->subnet);

	return rule->ports.first ?
		       g_strdup_printf("[%s]:%u-%u", subnet, rule->ports.first, rule->ports.last) :
		       g_steal_pointer(&subnet);
}

/* The longer prefix, then the fewer ports, then the one that denies. */
static uint32_t rank(const struct rule *rule)
{
	uint32_t narrowness = UINT16_MAX - (uint32_t)(rule->ports.last - rule->ports.first);

	return rule->subnet.bits << 17 | narrowness << 1 | !rule->allows;
}

enum ruling rules_judge(const GArray *rules, const struct address *address)
{
	const struct rule *best = NULL;

	for (guint i = 0; i < rules->len; i++) {
		const struct rule *rule = &g_array_index(rules, struct rule, i);

		if (address->port >= rule->ports.first && address->port <= rule->ports.last &&
		    subnet_contains(&rule->subnet, &address->ip) &&
		    (!best || rank(rule) > rank(best)))
			best = rule;
	}
	if (!best)
		return RULING_NONE;
	return best->allows ? RULING_ALLOW : RULING_DENY;
}
