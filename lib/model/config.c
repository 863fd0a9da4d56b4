/* What a config and its parents add up to. */
#include "model/config.h"

#include "model/context.h"
#include "policy/rewrite.h"
#include "policy/rules.h"

static pthread_rwlock_t *begin_reading(const struct b4ns_config *config)
{
	pthread_rwlock_rdlock(&config->context->configs_lock);
	return &config->context->configs_lock;
}

static void end_reading(pthread_rwlock_t **lock)
{
	pthread_rwlock_unlock(*lock);
}

/* NOLINTBEGIN(bugprone-macro-parentheses): it is a declaration */
#define READING(config)                                                           \
	__attribute__((cleanup(end_reading), unused)) pthread_rwlock_t *reading = \
		begin_reading(config)
/* NOLINTEND(bugprone-macro-parentheses) */

static bool has_own_deny_rules(const struct b4ns_config *config)
{
	return config->own.has_denial || config->own.choices[CHOICE_DEFAULT_DENY] == true;
}

bool config_has_deny_rules(const struct b4ns_config *config)
{
	READING(config);
	while (config && !has_own_deny_rules(config))
		config = config->parent;
	return config != NULL;
}

static int find_choice(const struct b4ns_config *config, enum choice choice)
{
	for (; config; config = config->parent)
		if (config->own.choices[choice] != INHERITED)
			return config->own.choices[choice];
	return choice == CHOICE_SWITCHING || choice == CHOICE_PEERS;
}

int config_choice(const struct b4ns_config *config, enum choice choice)
{
	READING(config);

	/* getpeername is not trapped then, and would show the host's address for a peer. */
	if (choice == CHOICE_PEERS && find_choice(config, CHOICE_NO_PORTS))
		return false;
	return find_choice(config, choice);
}

bool config_ignores(const struct b4ns_config *config, const struct in6_addr *ip)
{
	READING(config);

	if (!config_choice(config, CHOICE_SWITCHING))
		return true;
	for (; config; config = config->parent)
		for (guint i = 0; i < config->own.ignored->len; i++)
			if (subnet_contains(&g_array_index(config->own.ignored, struct subnet, i),
					    ip))
				return true;
	return false;
}

/* A host socket for UDP can send anywhere, whatever a rule says. */
enum udp_level config_udp(const struct b4ns_config *config)
{
	READING(config);
	enum udp_level level = config_choice(config, CHOICE_STANDALONE) ?
				       UDP_ALL :
				       (enum udp_level)config_choice(config, CHOICE_UDP);

	return level && !config_has_deny_rules(config) ? level : UDP_OFF;
}

unsigned int b4ns_config_get_traps(const struct b4ns_config *config)
{
	return (config_udp(config) == UDP_ALL ? B4NS_TRAPS_SENDS : 0) |
	       (config_choice(config, CHOICE_TCP_TRAPS) ? B4NS_TRAPS_TCP_OPTIONS : 0) |
	       (config_choice(config, CHOICE_ACCEPT_TRAPS) ? B4NS_TRAPS_ACCEPTS : 0);
}

unsigned int b4ns_config_fit_traps(const struct b4ns_config *config)
{
	bool has_names = config_has_tcp_port(config) || config_has_rewrites(config) ||
			 config_policy(config).decide || config_choice(config, CHOICE_ACCEPT_TRAPS);

	return b4ns_config_get_traps(config) | (has_names ? 0 : B4NS_TRAPS_NO_PORTS) |
	       (config_has_deny_rules(config) ? B4NS_TRAPS_RULES : 0);
}

GPtrArray *config_list_rules(const struct b4ns_config *config, bool denies_all)
{
	READING(config);
	static const struct rule by_default = { .ports.last = UINT16_MAX, .is_default = true };
	GPtrArray *layers = g_ptr_array_new_with_free_func((GDestroyNotify)g_array_unref);

	for (; config; config = config->parent)
		if (has_own_deny_rules(config))
			g_ptr_array_add(layers,
					g_array_append_vals(
						g_array_copy(config->own.rules), &by_default,
						config->own.choices[CHOICE_DEFAULT_DENY] == true));
	if (denies_all)
		g_ptr_array_add(layers,
				g_array_append_vals(g_array_new(FALSE, FALSE, sizeof(by_default)),
						    &by_default, 1));
	return layers;
}

bool config_has_rewrites(const struct b4ns_config *config)
{
	READING(config);

	while (config && !g_hash_table_size(config->own.rewrites))
		config = config->parent;
	return config != NULL;
}

struct rewrite *config_rewrite(const struct b4ns_config *config, const struct address *address)
{
	READING(config);
	struct rewrite *found = NULL;

	for (; config && !found; config = config->parent)
		found = g_hash_table_lookup(config->own.rewrites, address);
	return rewrite_ref(found);
}

GArray *config_addresses(const struct b4ns_config *config)
{
	READING(config);

	while (config && !config->own.addresses->len)
		config = config->parent;
	return config ? g_array_copy(config->own.addresses) : NULL;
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

struct policy config_policy(const struct b4ns_config *config)
{
	READING(config);

	while (config->parent && !config->policy.decide)
		config = config->parent;
	return config->policy;
}

bool config_refuses_itself(const struct b4ns_config *config)
{
	return config->policy.decide || has_own_deny_rules(config);
}

bool config_has_tcp_port(const struct b4ns_config *config)
{
	READING(config);

	if (config_choice(config, CHOICE_IGNORE_BIND))
		return false;
	while (config && !config->own.has_tcp_port)
		config = config->parent;
	return config != NULL;
}

GPtrArray *config_ports_to(const struct b4ns_config *config, uint16_t container_port)
{
	READING(config);
	GPtrArray *ports = g_ptr_array_new_with_free_func((GDestroyNotify)port_unref);

	if (config_choice(config, CHOICE_IGNORE_BIND))
		return ports;
	for (; config; config = config->parent) {
		const GPtrArray *group = g_hash_table_lookup(config->own.by_container_port,
							     GUINT_TO_POINTER(container_port));

		for (guint i = 0; group && i < group->len; i++)
			g_ptr_array_add(ports, port_ref(group->pdata[i]));
	}
	return ports;
}

uint16_t config_port_behind(const struct b4ns_config *config, const struct address *host)
{
	READING(config);
	const struct in6_addr ips[] = { host->ip, ip_any(ip_family(&host->ip)), in6addr_any };

	if (config_choice(config, CHOICE_IGNORE_BIND))
		return 0;
	for (; config; config = config->parent) {
		for (size_t i = 0; i < G_N_ELEMENTS(ips); i++) {
			const struct port *port = settings_find_port(
				&config->own, &(struct mapping){ { ips[i], host->port } });

			if (port)
				return port->mapping.container_port;
		}
	}
	return 0;
}
