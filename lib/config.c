/* Configuration in layers, and what the layers add up to. settings.c reads and writes one. */
#include "config.h"

#include <errno.h>

#include "container.h"
#include "context.h"
#include "peers/port.h"
#include "policy/rewrite.h"
#include "policy/rules.h"
#include "settings.h"

struct b4ns_config *b4ns_config_new(struct b4ns_context *context, struct b4ns_config *parent)
{
	struct b4ns_config *config = g_new0(struct b4ns_config, 1);

	g_ref_count_init(&config->references);
	config->context = context;
	config->parent = parent ? b4ns_config_ref(parent) : NULL;
	settings_init(&config->own);
	return config;
}

struct b4ns_config *b4ns_config_ref(struct b4ns_config *config)
{
	g_ref_count_inc(&config->references);
	return config;
}

void b4ns_config_unref(struct b4ns_config *config)
{
	while (config && g_ref_count_dec(&config->references)) {
		struct b4ns_config *parent = config->parent;

		settings_clear(&config->own);
		g_free(config->error);
		g_free(config);
		config = parent;
	}
}

const char *b4ns_config_get_error(const struct b4ns_config *config)
{
	return config->error ? config->error : "";
}

int config_fail(struct b4ns_config *config, int error, const char *format, ...)
{
	va_list arguments;

	g_free(config->error);
	va_start(arguments, format);
	config->error = g_strdup_vprintf(format, arguments);
	va_end(arguments);
	return error;
}

static bool descends_from(const struct b4ns_config *config, const struct b4ns_config *ancestor)
{
	while (config && config != ancestor)
		config = config->parent;
	return config != NULL;
}

bool config_applies_to(const struct b4ns_config *config, const struct b4ns_container *container)
{
	return descends_from(container->config, config);
}

int config_changed(const struct b4ns_config *config)
{
	const GPtrArray *containers = config->context->containers;

	for (guint i = 0; !config->outgoing && i < containers->len; i++)
		if (config_applies_to(config, containers->pdata[i]))
			container_config_changed(containers->pdata[i]);
	return 0;
}

int b4ns_config_set_parent(struct b4ns_config *config, struct b4ns_config *parent)
{
	struct b4ns_config *before = config->parent;

	if (parent && parent->context != config->context)
		return config_fail(config, -EINVAL, "the parent is of another context");
	if (descends_from(parent, config))
		return config_fail(config, -ELOOP, "a config cannot descend from itself");
	config->parent = parent ? b4ns_config_ref(parent) : NULL;
	for (const struct b4ns_config *left = before; left; left = left->parent)
		for (guint i = 0; i < left->own.ports->len; i++) {
			struct port *port = left->own.ports->pdata[i];

			if (port->owner && !config_applies_to(left, port->owner))
				port->owner = NULL;
		}
	config_changed(config);
	b4ns_config_unref(before);
	return 0;
}

void b4ns_config_set_policy(struct b4ns_config *config, b4ns_policy_fn policy, void *data)
{
	config->policy = policy;
	config->policy_data = data;
}

int config_choice(const struct b4ns_config *config, enum choice choice)
{
	for (; config; config = config->parent)
		if (config->own.choices[choice] != INHERITED)
			return config->own.choices[choice];
	return choice == CHOICE_SWITCHING || choice == CHOICE_PEERS;
}

bool config_ignores(const struct b4ns_config *config, const struct in6_addr *ip)
{
	if (!config_choice(config, CHOICE_SWITCHING))
		return true;
	for (; config; config = config->parent)
		for (guint i = 0; i < config->own.ignored->len; i++)
			if (subnet_contains(&g_array_index(config->own.ignored, struct subnet, i),
					    ip))
				return true;
	return false;
}

static bool has_tcp_port(const struct b4ns_config *config)
{
	const struct port *port;

	for (size_t i = 0; (port = config_port(config, i)); i++)
		if (!port->mapping.udp)
			return true;
	return false;
}

bool config_is_strict(const struct b4ns_config *config)
{
	int strict = config_choice(config, CHOICE_STRICT);

	if (strict != B4NS_STRICT_AUTO)
		return strict == B4NS_STRICT_ALWAYS;
	return config_can_refuse(config) || config_choice(config, CHOICE_STANDALONE) ||
	       (has_tcp_port(config) && config_choice(config, CHOICE_SWITCHING));
}

static bool has_deny_rules(const struct b4ns_config *config)
{
	for (; config; config = config->parent) {
		if (config->own.choices[CHOICE_DEFAULT_DENY] == true)
			return true;
		for (guint i = 0; i < config->own.rules->len; i++)
			if (!g_array_index(config->own.rules, struct rule, i).allows)
				return true;
	}
	return false;
}

/* A host socket for UDP can send anywhere, whatever a rule says. */
enum udp_level config_udp(const struct b4ns_config *config)
{
	enum udp_level level = config_choice(config, CHOICE_STANDALONE) ?
				       UDP_ALL :
				       (enum udp_level)config_choice(config, CHOICE_UDP);

	return level && !has_deny_rules(config) ? level : UDP_OFF;
}

unsigned int b4ns_config_get_traps(const struct b4ns_config *config)
{
	return (config_udp(config) == UDP_ALL ? B4NS_TRAPS_SENDS : 0) |
	       (config_choice(config, CHOICE_TCP_TRAPS) ? B4NS_TRAPS_TCP_OPTIONS : 0);
}

const struct b4ns_config *config_with_policy(const struct b4ns_config *config)
{
	while (config && !config->policy)
		config = config->parent;
	return config;
}

bool config_can_refuse(const struct b4ns_config *config)
{
	return config_with_policy(config) || has_deny_rules(config);
}

/* Each layer judges by its own rules, so that none can allow what another denies. */
bool config_denies(const struct b4ns_config *config, const struct address *address, bool is_own)
{
	for (; config; config = config->parent) {
		enum ruling ruling = rules_judge(config->own.rules, address);

		if (ruling == RULING_DENY || (ruling == RULING_NONE && !is_own &&
					      config->own.choices[CHOICE_DEFAULT_DENY] == true))
			return true;
	}
	return false;
}

bool config_has_rewrites(const struct b4ns_config *config)
{
	while (config && !g_hash_table_size(config->own.rewrites))
		config = config->parent;
	return config != NULL;
}

struct rewrite *config_rewrite(const struct b4ns_config *config, const struct address *address)
{
	struct rewrite *found = NULL;

	for (; config && !found; config = config->parent)
		found = g_hash_table_lookup(config->own.rewrites, address);
	return found;
}

const GArray *config_addresses(const struct b4ns_config *config)
{
	while (config && !config->own.addresses->len)
		config = config->parent;
	return config ? config->own.addresses : NULL;
}

struct port *config_port(const struct b4ns_config *config, size_t index)
{
	if (config_choice(config, CHOICE_IGNORE_BIND))
		return NULL;
	for (; config; config = config->parent) {
		if (index < config->own.ports->len)
			return config->own.ports->pdata[index];
		index -= config->own.ports->len;
	}
	return NULL;
}
