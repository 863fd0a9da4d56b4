/* Destination rules. Their order means nothing, so that flags, files and layers can be mixed. */
#include "policy/rules.h"

#include <string.h>

#define LAN "lan"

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
	rule->is_lan = g_ascii_strcasecmp(subnet, LAN) == 0;
	problem = rule->is_lan ? NULL : subnet_parse(subnet, &rule->subnet);
	return problem || !ports ? problem : port_range_parse(ports, &rule->ports);
}

char *rule_format(const struct rule *rule)
{
	g_autofree char *subnet = rule->is_lan ? g_strdup(LAN) : subnet_format(&rule->subnet);
	GString *text = g_string_new(subnet);

	if (rule->ports.first)
		g_string_printf(text, strchr(subnet, ':') ? "[%s]:%u" : "%s:%u", subnet,
				rule->ports.first);
	if (rule->ports.first && rule->ports.last != rule->ports.first)
		g_string_append_printf(text, "-%u", rule->ports.last);
	return g_string_free(text, FALSE);
}

char *rule_describe(const struct rule *rule)
{
	g_autofree char *text = rule_format(rule);

	return rule->is_default ? g_strdup("default-deny") :
				  g_strconcat(rule->allows ? "allow=" : "deny=", text, NULL);
}

/*
 * The longer prefix, then the fewer ports, then the one that denies. "lan" is narrower than all
 * addresses of a family, and wider than any other subnet.
 */
static uint32_t rank(const struct rule *rule)
{
	uint32_t narrowness = UINT16_MAX - (uint32_t)(rule->ports.last - rule->ports.first);
	struct ip_range range = subnet_to_range(&rule->subnet);
	uint32_t bits = rule->subnet.bits - (ip_family(&range.first) == AF_INET ? 96 : 0);

	if (rule->is_default)
		return 0;
	return (rule->is_lan ? 2 : 2 * bits + 1) << 17 | narrowness << 1 | !rule->allows;
}

static int compare_ranks(const void *a, const void *b)
{
	uint32_t first = rank(&((const struct clause *)a)->rule);
	uint32_t second = rank(&((const struct clause *)b)->rule);

	return (first < second) - (first > second);
}

static void add(GArray *clauses, const struct rule *rule, struct in6_addr first,
		struct in6_addr last)
{
	struct clause clause = { { first, last }, *rule };

	g_array_append_val(clauses, clause);
}

static struct in6_addr step(struct in6_addr ip, int direction)
{
	for (size_t byte = sizeof(ip); byte-- > 0;) {
		ip.s6_addr[byte] = (uint8_t)(ip.s6_addr[byte] + direction);
		if (ip.s6_addr[byte] != (direction > 0 ? 0 : UINT8_MAX))
			break;
	}
	return ip;
}

/* Takes a subnet out of the clauses from this one on, which have no order among them. */
static void cut_out(GArray *clauses, guint from, const struct subnet *subnet)
{
	struct ip_range hole = subnet_to_range(subnet);

	for (guint i = clauses->len; i-- > from;) {
		struct clause old = g_array_index(clauses, struct clause, i);

		if (!ip_range_contains(&old.range, &hole.first) &&
		    !ip_range_contains(&hole, &old.range.first))
			continue;
		g_array_remove_index(clauses, i);
		if (!ip_range_contains(&hole, &old.range.first))
			add(clauses, &old.rule, old.range.first, step(hole.first, -1));
		if (!ip_range_contains(&hole, &old.range.last))
			add(clauses, &old.rule, step(hole.last, 1), old.range.last);
	}
}

static void add_subnets(GArray *clauses, const struct rule *rule, const char *const *texts)
{
	for (; *texts; texts++) {
		struct subnet subnet = { 0 };
		struct ip_range range;

		subnet_parse(*texts, &subnet);
		range = subnet_to_range(&subnet);
		add(clauses, rule, range.first, range.last);
	}
}

/* A stack may take loopback for the host's, and sends to groups on the host's link. */
static void add_lan(GArray *clauses, const struct rule *rule, const struct surroundings *around)
{
	static const char *const private[] = {
		"10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", "169.254.0.0/16",
		"fc00::/7",   "fe80::/9",      "0.0.0.0/8",	 "127.0.0.0/8",	  "::/127",
		NULL
	};
	static const char *const groups[] = { "224.0.0.0/4", "255.255.255.255", "ff00::/8", NULL };
	guint from = clauses->len;

	add_subnets(clauses, rule, private);
	if (!around->networks->len)
		add_subnets(clauses, rule, groups);
	for (guint i = 0; i < around->networks->len; i++)
		cut_out(clauses, from, &g_array_index(around->networks, struct subnet, i));
	for (guint i = 0; i < around->host->len; i++)
		add(clauses, rule, g_array_index(around->host, struct in6_addr, i),
		    g_array_index(around->host, struct in6_addr, i));
}

static void add_aliases(GArray *clauses, const GArray *aliases)
{
	for (guint i = clauses->len; i-- > 0;) {
		struct clause clause = g_array_index(clauses, struct clause, i);

		for (guint k = 0; k < aliases->len; k++) {
			const struct alias *alias = &g_array_index(aliases, struct alias, k);

			if (ip_range_contains(&clause.range, &alias->host) &&
			    !(alias->is_loopback && clause.rule.allows))
				add(clauses, &clause.rule, alias->name, alias->name);
		}
	}
}

static bool matches(const struct clause *clause, const struct address *address)
{
	return address->port >= clause->rule.ports.first &&
	       address->port <= clause->rule.ports.last &&
	       ip_range_contains(&clause->range, &address->ip);
}

/* Only a rule that names a port has a say in the queries to a name server. */
static void spare_resolver(GArray *clauses, const struct in6_addr *ip)
{
	struct clause spared = { { *ip, *ip }, { .ports = { DNS_PORT, DNS_PORT }, true } };

	for (guint i = 0; i < clauses->len; i++) {
		const struct clause *clause = &g_array_index(clauses, struct clause, i);

		if (clause->rule.ports.first &&
		    matches(clause, &(struct address){ *ip, DNS_PORT })) {
			spared.rule.allows = clause->rule.allows;
			break;
		}
	}
	if (spared.rule.allows)
		g_array_prepend_val(clauses, spared);
}

GArray *rules_expand(const GArray *rules, const struct surroundings *around)
{
	static const char *const everything[] = { "0.0.0.0/0", "::/0", NULL };
	GArray *clauses = g_array_new(FALSE, FALSE, sizeof(struct clause));

	for (guint i = 0; i < rules->len; i++) {
		const struct rule *rule = &g_array_index(rules, struct rule, i);
		struct ip_range range = subnet_to_range(&rule->subnet);

		if (rule->is_lan)
			add_lan(clauses, rule, around);
		else if (rule->is_default)
			add_subnets(clauses, rule, everything);
		else
			add(clauses, rule, range.first, range.last);
	}
	add_aliases(clauses, around->aliases);
	g_array_sort(clauses, compare_ranks);
	for (guint i = 0; i < around->resolvers->len; i++)
		spare_resolver(clauses, &g_array_index(around->resolvers, struct in6_addr, i));
	return clauses;
}

const struct rule *clauses_find_denial(const GArray *clauses, const struct address *address,
				       bool is_own)
{
	for (guint i = 0; i < clauses->len; i++) {
		const struct clause *clause = &g_array_index(clauses, struct clause, i);
		const struct rule *rule = &clause->rule;

		if (matches(clause, address) && !(is_own && (rule->is_lan || rule->is_default)))
			return rule->allows ? NULL : rule;
	}
	return NULL;
}
