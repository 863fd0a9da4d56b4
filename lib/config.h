#pragma once

#include <glib.h>

#include "bypass4netns.h"
#include "policy/address.h"

/* The settings that have one value. A config inherits each until it sets it. */
enum choice {
	CHOICE_IGNORE_BIND,
	CHOICE_STRICT,
	CHOICE_SWITCHING,
	CHOICE_COUNT,
};

struct b4ns_config {
	grefcount references;
	struct b4ns_context *context;
	struct b4ns_config *parent;
	GPtrArray *ports; /* struct port */
	GArray *ignored;  /* struct subnet */
	int choices[CHOICE_COUNT];
	b4ns_policy_fn policy;
	void *policy_data;
	char *error;
};

int config_choice(const struct b4ns_config *config, enum choice choice);
bool config_ignores(const struct b4ns_config *config, const struct in6_addr *ip);
bool config_is_strict(const struct b4ns_config *config);
/* The nearest config that has a policy callback, or NULL. */
const struct b4ns_config *config_with_policy(const struct b4ns_config *config);
/* The ports that apply, the config's own first; NULL past the last. */
struct port *config_port(const struct b4ns_config *config, size_t index);

/* The config's own settings, as key=value lines for b4ns_config_set(). */
char *config_serialize(const struct b4ns_config *config);
