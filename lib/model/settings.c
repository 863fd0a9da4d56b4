/* One config's own settings: from text, to text, and added to each other. */
#include "model/settings.h"

#include "model/extras.h"
#include "policy/rewrite.h"
#include "policy/rules.h"
#include "sys/bounds.h"

enum { MAX_ITEMS = 65535 };

static const struct {
	const char *key;
	const char *values[4]; /* a value's index is its meaning */
} choices[CHOICE_COUNT] = {
	[CHOICE_IGNORE_BIND] = { "ignore-bind", { "false", "true" } },
	[CHOICE_STRICT] = { "strict", { "auto", "always", "never" } },
	[CHOICE_SWITCHING] = { "switch", { "false", "true" } },
	[CHOICE_DEFAULT_DENY] = { "default-deny", { "false", "true" } },
	[CHOICE_PEERS] = { "handle-c2c-connections", { "false", "true" } },
	[CHOICE_UDP] = { "udp", { "false", "true", "all" } },
	[CHOICE_STANDALONE] = { "standalone", { "false", "true" } },
	[CHOICE_TCP_TRAPS] = { "tcp-traps", { "false", "true" } },
	[CHOICE_HOST_CLIENTS] = { "host-clients", { "gateway", "container" } },
	[CHOICE_SKIP_TUNNELS] = { "skip-tunnels", { "false", "true" } },
	[CHOICE_ACCEPT_TRAPS] = { "accept-traps", { "false", "true" } },
	[CHOICE_HOST_LISTENERS] = { "host-listeners", { "false", "true" } },
	[CHOICE_NO_PORTS] = { "no-ports", { "false", "true" } },
};

static gboolean same_host(const void *a, const void *b)
{
	return mapping_shares_host(a, b);
}

void settings_init(struct settings *settings)
{
	*settings = (struct settings){
		.ports = g_ptr_array_new_with_free_func((GDestroyNotify)port_unref),
		.by_host = g_hash_table_new(address_key_hash, same_host),
		.by_container_port =
			g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_ptr_array_unref),
		.ignored = g_array_new(FALSE, FALSE, sizeof(struct subnet)),
		.rules = g_array_new(FALSE, FALSE, sizeof(struct rule)),
		.addresses = g_array_new(FALSE, FALSE, sizeof(struct in6_addr)),
		.rewrites = rewrites_new(),
	};
	for (enum choice choice = 0; choice < CHOICE_COUNT; choice++)
		settings->choices[choice] = INHERITED;
}

void settings_clear(struct settings *settings)
{
	g_hash_table_unref(settings->by_host);
	g_hash_table_unref(settings->by_container_port);
	g_ptr_array_unref(settings->ports);
	g_array_unref(settings->ignored);
	g_array_unref(settings->rules);
	g_array_unref(settings->addresses);
	g_hash_table_unref(settings->rewrites);
}

void settings_add_port(struct settings *settings, struct port *port)
{
	void *key = GUINT_TO_POINTER(port->mapping.container_port);
	GPtrArray *group = g_hash_table_lookup(settings->by_container_port, key);

	if (!group) {
		group = g_ptr_array_new();
		g_hash_table_insert(settings->by_container_port, key, group);
	}
	g_ptr_array_add(group, port);
	g_ptr_array_add(settings->ports, port);
	g_hash_table_add(settings->by_host, port);
	settings->has_tcp_port |= !port->mapping.udp;
}

void settings_remove_ports(struct settings *settings, GHashTable *unwanted)
{
	g_autoptr(GPtrArray) before = settings->ports;

	settings->ports = g_ptr_array_new_with_free_func((GDestroyNotify)port_unref);
	settings->has_tcp_port = false;
	g_hash_table_remove_all(settings->by_host);
	g_hash_table_remove_all(settings->by_container_port);
	for (guint i = 0; i < before->len; i++)
		if (!g_hash_table_contains(unwanted, before->pdata[i]))
			settings_add_port(settings, port_ref(before->pdata[i]));
}

struct port *settings_find_port(const struct settings *settings, const struct mapping *mapping)
{
	return g_hash_table_lookup(settings->by_host, mapping);
}

/* Appends what the text stands for. Returns NULL, or what is wrong with it. */
typedef const char *(*item_fn)(const char *text, GArray *list);

/* The list is to be added to one that has others items. */
static char *parse_list(const char *text, const char *noun, item_fn parse, GArray *list,
			guint others)
{
	/* Empty text is reported like any other bad item. */
	g_auto(GStrv) items = g_strsplit(*text ? text : " ", ",", -1);

	for (GStrv item = items; *item; item++) {
		const char *problem = parse(g_strstrip(*item), list);

		if (!problem && others + list->len > MAX_ITEMS)
			problem = "that makes more than 65535";
		if (problem)
			return g_strdup_printf("bad %s '%s': %s", noun, *item, problem);
	}
	return NULL;
}

static const char *parse_ignored(const char *text, GArray *subnets)
{
	struct subnet subnet = { 0 };
	const char *problem;

	/* The Go implementation's word for the container's own subnets, which always stay. */
	if (g_str_equal(text, "auto"))
		return NULL;
	problem = subnet_parse(text, &subnet);
	g_array_append_val(subnets, subnet);
	return problem;
}

static const char *parse_rule(const char *text, GArray *rules, bool allows)
{
	struct rule rule = { .allows = allows };
	const char *problem = rule_parse(text, &rule);

	g_array_append_val(rules, rule);
	return problem;
}

static const char *parse_denial(const char *text, GArray *rules)
{
	return parse_rule(text, rules, false);
}

static const char *parse_allowance(const char *text, GArray *rules)
{
	return parse_rule(text, rules, true);
}

static const char *parse_own_address(const char *text, GArray *addresses)
{
	struct in6_addr ip;

	if (!ip_parse(text, &ip) || !ip_is_routable(&ip))
		return "it is not an IPv4 or IPv6 address that others could dial";
	for (guint i = 0; i < addresses->len; i++)
		if (ip_equal(&g_array_index(addresses, struct in6_addr, i), &ip))
			return NULL;
	g_array_append_val(addresses, ip);
	return addresses->len > MAX_ADDRESSES ? "a container can have 16" : NULL;
}

static char *parse_rewrite(struct settings *change, const struct settings *base, const char *key,
			   const char *text)
{
	struct rewrite *rewrite = NULL;
	const char *problem = "that makes more than 65535";

	if (g_hash_table_size(change->rewrites) + g_hash_table_size(base->rewrites) < MAX_ITEMS)
		problem = g_str_equal(key, "service") ? rewrite_parse_service(text, &rewrite) :
							rewrite_parse_redirect(text, &rewrite);
	if (problem)
		return g_strdup_printf("bad %s '%s': %s", key, text, problem);
	g_hash_table_add(change->rewrites, rewrite);
	return NULL;
}

static char *parse_choice(struct settings *change, const char *key, const char *value)
{
	g_autoptr(GString) known =
		g_string_new("publish, ignore, deny, allow, service, redirect, address");

	for (enum choice choice = 0; choice < CHOICE_COUNT; choice++) {
		const char *const *values = choices[choice].values;
		g_autofree char *allowed = NULL;

		g_string_append_printf(known, ", %s", choices[choice].key);
		if (!g_str_equal(key, choices[choice].key))
			continue;
		for (change->choices[choice] = 0; values[change->choices[choice]];
		     change->choices[choice]++)
			if (g_ascii_strcasecmp(value, values[change->choices[choice]]) == 0)
				return NULL;
		allowed = g_strjoinv(", ", (GStrv)values);
		return g_strdup_printf("bad value '%s' for %s: expected one of %s", value, key,
				       allowed);
	}
	return g_strdup_printf("unknown setting '%s': expected one of %s", key, known->str);
}

static bool needs_extras(const char *key, const char *value)
{
	static const char *const keys[] = { "udp", "standalone", "service", "redirect", NULL };

	return g_strv_contains(keys, key) && g_ascii_strcasecmp(value, "false") != 0;
}

char *settings_parse(struct settings *change, const struct settings *base, GArray *mappings,
		     const char *key, const char *value)
{
	if (!extras.begin_context && needs_extras(key, value))
		return g_strdup_printf("cannot set %s: the library was built with core_only", key);
	if (g_str_equal(key, "publish"))
		return parse_list(value, "port", mapping_parse, mappings, 0);
	if (g_str_equal(key, "ignore"))
		return parse_list(value, "CIDR", parse_ignored, change->ignored,
				  base->ignored->len);
	if (g_str_equal(key, "allow"))
		return parse_list(value, "allow rule", parse_allowance, change->rules,
				  base->rules->len);
	if (g_str_equal(key, "deny")) {
		change->has_denial = true;
		return parse_list(value, "deny rule", parse_denial, change->rules,
				  base->rules->len);
	}
	if (g_str_equal(key, "address")) {
		/* A change has the whole list, so that an address which is given again counts once.
		 */
		if (!change->addresses->len)
			g_array_append_vals(change->addresses, base->addresses->data,
					    base->addresses->len);
		return parse_list(value, "address", parse_own_address, change->addresses, 0);
	}
	if (g_str_equal(key, "service") || g_str_equal(key, "redirect"))
		return parse_rewrite(change, base, key, value);
	return parse_choice(change, key, value);
}

void settings_merge(struct settings *settings, const struct settings *change)
{
	GHashTableIter iterator;
	void *rewrite;

	for (enum choice choice = 0; choice < CHOICE_COUNT; choice++)
		if (change->choices[choice] != INHERITED)
			settings->choices[choice] = change->choices[choice];
	for (guint i = 0; i < change->ports->len; i++)
		settings_add_port(settings, port_ref(change->ports->pdata[i]));
	g_array_append_vals(settings->ignored, change->ignored->data, change->ignored->len);
	g_array_append_vals(settings->rules, change->rules->data, change->rules->len);
	settings->has_denial |= change->has_denial;
	if (change->addresses->len)
		g_array_append_vals(g_array_set_size(settings->addresses, 0),
				    change->addresses->data, change->addresses->len);
	g_hash_table_iter_init(&iterator, change->rewrites);
	while (g_hash_table_iter_next(&iterator, &rewrite, NULL))
		g_hash_table_add(settings->rewrites, rewrite_ref(rewrite));
}

/* Frees value. */
static void add_line(GString *text, const char *key, char *value)
{
	g_string_append_printf(text, "%s=%s\n", key, value);
	g_free(value);
}

char *settings_serialize(const struct settings *settings)
{
	GString *text = g_string_new(NULL);
	GHashTableIter iterator;
	void *rewrite;

	for (enum choice choice = 0; choice < CHOICE_COUNT; choice++)
		if (settings->choices[choice] != INHERITED)
			add_line(text, choices[choice].key,
				 g_strdup(choices[choice].values[settings->choices[choice]]));
	for (guint i = 0; i < settings->ignored->len; i++)
		add_line(text, "ignore",
			 subnet_format(&g_array_index(settings->ignored, struct subnet, i)));
	for (guint i = 0; i < settings->rules->len; i++) {
		const struct rule *rule = &g_array_index(settings->rules, struct rule, i);

		add_line(text, rule->allows ? "allow" : "deny", rule_format(rule));
	}
	for (guint i = 0; i < settings->addresses->len; i++)
		add_line(text, "address",
			 g_strdup(ip_format(&g_array_index(settings->addresses, struct in6_addr, i))
					  .text));
	g_hash_table_iter_init(&iterator, settings->rewrites);
	while (g_hash_table_iter_next(&iterator, &rewrite, NULL))
		add_line(text, ((struct rewrite *)rewrite)->path ? "redirect" : "service",
			 rewrite_format(rewrite));
	for (guint i = 0; i < settings->ports->len; i++)
		add_line(text, "publish",
			 mapping_format(&((struct port *)settings->ports->pdata[i])->mapping));
	return g_string_free(text, FALSE);
}
