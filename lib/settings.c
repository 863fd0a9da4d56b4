/* One layer's settings, from and to text. A setter that fails changes nothing. */
#include "settings.h"

#include <errno.h>

#include "container.h"
#include "context.h"
#include "peers/port.h"
#include "peers/publish.h"
#include "policy/rewrite.h"
#include "policy/rules.h"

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
};

void settings_init(struct settings *settings)
{
	settings->ports = g_ptr_array_new_with_free_func((GDestroyNotify)port_free);
	settings->ignored = g_array_new(FALSE, FALSE, sizeof(struct subnet));
	settings->rules = g_array_new(FALSE, FALSE, sizeof(struct rule));
	settings->addresses = g_array_new(FALSE, FALSE, sizeof(struct in6_addr));
	settings->rewrites = rewrites_new();
	for (enum choice choice = 0; choice < CHOICE_COUNT; choice++)
		settings->choices[choice] = INHERITED;
}

void settings_clear(struct settings *settings)
{
	g_ptr_array_unref(settings->ports);
	g_array_unref(settings->ignored);
	g_array_unref(settings->rules);
	g_array_unref(settings->addresses);
	g_hash_table_unref(settings->rewrites);
}

/* Appends what the text stands for. Returns NULL, or what is wrong with it. */
typedef const char *(*item_fn)(const char *text, GArray *list);

static int parse_list(struct b4ns_config *config, const char *text, const char *noun, item_fn parse,
		      GArray *list)
{
	/* Empty text is reported like any other bad item. */
	g_auto(GStrv) items = g_strsplit(*text ? text : " ", ",", -1);
	guint before = list->len;

	for (GStrv item = items; *item; item++) {
		const char *problem = parse(g_strstrip(*item), list);

		if (!problem && list->len > MAX_ITEMS)
			problem = "that makes more than 65535";
		if (problem) {
			g_array_set_size(list, before);
			return config_fail(config, -EINVAL, "bad %s '%s': %s", noun, *item,
					   problem);
		}
	}
	return 0;
}

static int add_list(struct b4ns_config *config, const char *text, const char *noun, item_fn parse,
		    GArray *list)
{
	int result = parse_list(config, text, noun, parse, list);

	return result < 0 ? result : config_changed(config);
}

static bool find_port(const GPtrArray *ports, const struct mapping *mapping, guint *index)
{
	for (*index = 0; *index < ports->len; ++*index)
		if (mapping_equal(&((struct port *)ports->pdata[*index])->mapping, mapping))
			return true;
	return false;
}

/* Whether a listener that was switched for this mapping has outlived it. */
static bool is_held(const struct b4ns_config *config, const struct mapping *mapping)
{
	const GPtrArray *containers = config->context->containers;

	for (guint i = 0; i < containers->len; i++)
		if (config_applies_to(config, containers->pdata[i]) &&
		    publish_is_held(containers->pdata[i], mapping))
			return true;
	return false;
}

static int take_port(struct b4ns_config *config, const struct mapping *mapping, struct port **port)
{
	const GPtrArray *outgoing = config->outgoing ? config->outgoing->ports : NULL;
	int result;

	for (guint i = 0; outgoing && i < outgoing->len; i++) {
		const struct port *old = outgoing->pdata[i];

		if (!mapping_shares_host(&old->mapping, mapping))
			continue;
		if (!mapping_equal(&old->mapping, mapping) && is_held(config, &old->mapping))
			return -EBUSY;
		for (guint k = 0; k < config->own.ports->len; k++)
			if (mapping_shares_host(
				    &((struct port *)config->own.ports->pdata[k])->mapping,
				    mapping))
				return -EADDRINUSE;
		*port = port_inherit(old, mapping);
		return 0;
	}
	result = port_reserve(config->context, mapping, false, port);
	if (result == -EADDRINUSE && is_held(config, mapping))
		result = port_reserve(config->context, mapping, true, port);
	return result;
}

int b4ns_config_publish(struct b4ns_config *config, const char *ports)
{
	g_autoptr(GArray) mappings = g_array_new(FALSE, FALSE, sizeof(struct mapping));
	guint before = config->own.ports->len, index;
	int result = parse_list(config, ports, "port", mapping_parse, mappings);

	if (result < 0 || config_choice(config, CHOICE_IGNORE_BIND))
		return result;
	for (guint i = 0; i < mappings->len; i++) {
		const struct mapping *mapping = &g_array_index(mappings, struct mapping, i);
		g_autofree char *problem = NULL;
		struct port *port;

		if (find_port(config->own.ports, mapping, &index))
			continue;
		result = take_port(config, mapping, &port);
		if (result < 0) {
			g_ptr_array_set_size(config->own.ports, (gint)before);
			problem = port_explain(mapping, -result);
			return config_fail(config, result, "%s", problem);
		}
		g_ptr_array_add(config->own.ports, port);
	}
	return config_changed(config);
}

int b4ns_config_unpublish(struct b4ns_config *config, const char *ports)
{
	g_autoptr(GArray) mappings = g_array_new(FALSE, FALSE, sizeof(struct mapping));
	int result = parse_list(config, ports, "port", mapping_parse, mappings);
	guint index;

	if (result < 0)
		return result;
	for (guint i = 0; i < mappings->len; i++) {
		const struct mapping *mapping = &g_array_index(mappings, struct mapping, i);
		g_autofree char *text = mapping_format(mapping);

		if (!find_port(config->own.ports, mapping, &index))
			return config_fail(config, -ENOENT,
					   "cannot unpublish %s: it is not published", text);
	}
	for (guint i = 0; i < mappings->len; i++)
		if (find_port(config->own.ports, &g_array_index(mappings, struct mapping, i),
			      &index))
			g_ptr_array_remove_index(config->own.ports, index);
	return config_changed(config);
}

int b4ns_config_get_port(const struct b4ns_config *config, size_t index,
			 struct sockaddr_storage *host, uint16_t *container_port)
{
	const struct port *port;

	if (index >= config->own.ports->len)
		return -ENOENT;
	port = config->own.ports->pdata[index];
	address_export(&port->mapping.host, host);
	*container_port = port->mapping.container_port;
	return port->mapping.udp ? IPPROTO_UDP : 0;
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

int b4ns_config_ignore(struct b4ns_config *config, const char *subnets)
{
	return add_list(config, subnets, "CIDR", parse_ignored, config->own.ignored);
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

static int set_deny(struct b4ns_config *config, const char *text)
{
	return add_list(config, text, "deny rule", parse_denial, config->own.rules);
}

static int set_allow(struct b4ns_config *config, const char *text)
{
	return add_list(config, text, "allow rule", parse_allowance, config->own.rules);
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

static int set_address(struct b4ns_config *config, const char *text)
{
	return add_list(config, text, "address", parse_own_address, config->own.addresses);
}

static int add_rewrite(struct b4ns_config *config, const char *text, const char *noun,
		       const char *(*parse)(const char *, struct rewrite **))
{
	struct rewrite *rewrite = NULL;
	const char *problem = g_hash_table_size(config->own.rewrites) < MAX_ITEMS ?
				      parse(text, &rewrite) :
				      "that makes more than 65535";

	if (problem)
		return config_fail(config, -EINVAL, "bad %s '%s': %s", noun, text, problem);
	g_hash_table_add(config->own.rewrites, rewrite);
	return config_changed(config);
}

static int set_service(struct b4ns_config *config, const char *text)
{
	return add_rewrite(config, text, "service", rewrite_parse_service);
}

static int set_redirect(struct b4ns_config *config, const char *text)
{
	return add_rewrite(config, text, "redirect", rewrite_parse_redirect);
}

/* The settings that add up. */
static const struct {
	const char *key;
	int (*add)(struct b4ns_config *config, const char *text);
} lists[] = {
	{ "publish", b4ns_config_publish },
	{ "ignore", b4ns_config_ignore },
	{ "deny", set_deny },
	{ "allow", set_allow },
	{ "service", set_service },
	{ "redirect", set_redirect },
	{ "address", set_address },
};

static int choose(struct b4ns_config *config, enum choice choice, int value)
{
	config->own.choices[choice] = value;
	return config_changed(config);
}

void b4ns_config_set_ignore_bind(struct b4ns_config *config, bool ignore)
{
	choose(config, CHOICE_IGNORE_BIND, ignore);
}

void b4ns_config_set_strict(struct b4ns_config *config, enum b4ns_strict strict)
{
	choose(config, CHOICE_STRICT,
	       (int)((unsigned int)strict <= B4NS_STRICT_NEVER ? strict : B4NS_STRICT_ALWAYS));
}

void b4ns_config_set_switching(struct b4ns_config *config, bool on)
{
	choose(config, CHOICE_SWITCHING, on);
}

static int choose_by_name(struct b4ns_config *config, enum choice choice, const char *value)
{
	const char *const *values = choices[choice].values;
	g_autofree char *allowed = g_strjoinv(", ", (GStrv)values);

	for (int i = 0; values[i]; i++)
		if (g_ascii_strcasecmp(value, values[i]) == 0)
			return choose(config, choice, i);
	return config_fail(config, -EINVAL, "bad value '%s' for %s: expected one of %s", value,
			   choices[choice].key, allowed);
}

int b4ns_config_set(struct b4ns_config *config, const char *key, const char *value)
{
	g_autoptr(GString) known = g_string_new(NULL);

	for (size_t i = 0; i < G_N_ELEMENTS(lists); i++) {
		if (g_str_equal(key, lists[i].key))
			return lists[i].add(config, value);
		g_string_append_printf(known, ", %s", lists[i].key);
	}
	for (enum choice choice = 0; choice < CHOICE_COUNT; choice++) {
		if (g_str_equal(key, choices[choice].key))
			return choose_by_name(config, choice, value);
		g_string_append_printf(known, ", %s", choices[choice].key);
	}
	return config_fail(config, -EINVAL, "unknown setting '%s': expected one of %s", key,
			   known->str + 2);
}

int b4ns_config_replace(struct b4ns_config *config, const char *const *settings, size_t *failed)
{
	struct settings other = config->own;
	int result = 0;

	config->outgoing = &other;
	settings_init(&config->own);
	for (size_t pair = 0; result == 0 && settings[2 * pair]; pair++) {
		result = b4ns_config_set(config, settings[2 * pair], settings[2 * pair + 1]);
		if (result < 0 && failed)
			*failed = pair;
	}
	config->outgoing = NULL;
	settings_clear(result < 0 ? &config->own : &other);
	if (result < 0)
		config->own = other;
	config_changed(config);
	return result;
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
