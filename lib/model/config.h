#pragma once

#include <glib.h>

#include "model/settings.h"

struct policy {
	b4ns_policy_fn decide;
	void *data;
};

/*
 * Only the embedder's main thread changes a config, under the context's configs_lock. Any thread
 * may use the functions below, which take that lock and return nothing that it guards.
 */
struct b4ns_config {
	grefcount references;
	struct b4ns_context *context;
	struct b4ns_config *parent;
	struct settings own;
	struct policy policy;
	GArray *lenders; /* see b4ns_config_share_ports() */
	char *error;
};

int config_choice(const struct b4ns_config *config, enum choice choice);
bool config_ignores(const struct b4ns_config *config, const struct in6_addr *ip);
enum udp_level config_udp(const struct b4ns_config *config);

/* The nearest config's callback, if any. */
struct policy config_policy(const struct b4ns_config *config);
/* Whether a connection can be refused by the config's own settings. For the main thread. */
bool config_refuses_itself(const struct b4ns_config *config);
bool config_has_deny_rules(const struct b4ns_config *config);
/*
 * A new array with the struct rule of each config that denies anything. They are judged apart, so
 * that none can allow what another denies. With denies_all, there is one more that does that.
 */
GPtrArray *config_list_rules(const struct b4ns_config *config, bool denies_all);

bool config_has_rewrites(const struct b4ns_config *config);
/* A new reference, or NULL. */
struct rewrite *config_rewrite(const struct b4ns_config *config, const struct address *address);
/* A new array of the struct in6_addr that the nearest config gives the container, or NULL. */
GArray *config_addresses(const struct b4ns_config *config);

bool config_has_tcp_port(const struct b4ns_config *config);
/* A new array of the struct port that lead to a container port, the config's own first. */
GPtrArray *config_ports_to(const struct b4ns_config *config, uint16_t container_port);
/* The container port behind a TCP address of the host, or 0. */
uint16_t config_port_behind(const struct b4ns_config *config, const struct address *host);
/* The ports that apply, the config's own first; NULL past the last. For the main thread. */
struct port *config_port(const struct b4ns_config *config, size_t index);
