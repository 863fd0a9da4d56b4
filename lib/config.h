#pragma once

#include <glib.h>

#include "bypass4netns.h"
#include "policy/address.h"

/* The settings that have one value. A config inherits each until it sets it. */
enum choice {
	CHOICE_IGNORE_BIND,
	CHOICE_STRICT,
	CHOICE_SWITCHING,
	CHOICE_DEFAULT_DENY,
	CHOICE_PEERS,
	CHOICE_UDP,
	CHOICE_STANDALONE,
	CHOICE_TCP_TRAPS,
	CHOICE_COUNT,
};

enum { INHERITED = -1 };

enum udp_level { UDP_OFF, UDP_CONNECTED, UDP_ALL };

/* What one layer sets. */
struct settings {
	int choices[CHOICE_COUNT];
	GPtrArray *ports;     /* struct port */
	GArray *ignored;      /* struct subnet */
	GArray *rules;	      /* struct rule */
	GArray *addresses;    /* struct in6_addr */
	GHashTable *rewrites; /* see policy/rewrite.h */
};

struct b4ns_config {
	grefcount references;
	struct b4ns_context *context;
	struct b4ns_config *parent;
	struct settings own;
	const struct settings *outgoing; /* while they are being replaced */
	b4ns_policy_fn policy;
	void *policy_data;
	char *error;
};

/* Sets the config's error, and returns the other. */
int config_fail(struct b4ns_config *config, int error, const char *format, ...) G_GNUC_PRINTF(3, 4);
/* Tells the containers under it. Returns 0. */
int config_changed(const struct b4ns_config *config);
bool config_applies_to(const struct b4ns_config *config, const struct b4ns_container *container);

int config_choice(const struct b4ns_config *config, enum choice choice);
bool config_ignores(const struct b4ns_config *config, const struct in6_addr *ip);
bool config_is_strict(const struct b4ns_config *config);
enum udp_level config_udp(const struct b4ns_config *config);
/* The nearest config that has a policy callback, or NULL. */
const struct b4ns_config *config_with_policy(const struct b4ns_config *config);
/* Whether a connection can be refused, so that no race may change its address. */
bool config_can_refuse(const struct b4ns_config *config);
/* is_own says that the address is the container's, which denying by default leaves alone. */
bool config_denies(const struct b4ns_config *config, const struct address *address, bool is_own);
bool config_has_rewrites(const struct b4ns_config *config);
struct rewrite *config_rewrite(const struct b4ns_config *config, const struct address *address);
/* The struct in6_addr that the nearest config gives the container, or NULL. */
const GArray *config_addresses(const struct b4ns_config *config);
/* The ports that apply, the config's own first; NULL past the last. */
struct port *config_port(const struct b4ns_config *config, size_t index);
