#pragma once

#include "json.h"

/* Whether an engine decides, for each container, if the rule applies. */
bool rule_is_conditional(JsonObject *rule);
/* Does an engine's part, for this machine and a container with these capabilities. */
bool dialect_to_oci(JsonObject *profile, const char *const *capabilities, GError **error);
