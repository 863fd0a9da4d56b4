#pragma once

#include "json.h"
#include "term.h"

enum effect { REFUSES, ALLOWS, NOTIFIES };

enum effect action_effect(const char *action);

/* The rest is for a profile that has passed schema_check(). */
JsonArray *profile_get_rules(JsonObject *profile);
enum effect rule_effect(JsonObject *rule);
bool rule_has_arguments(JsonObject *rule);
/* Runtimes pass over such a rule. */
bool rule_repeats_default(JsonObject *rule, JsonObject *profile);
bool rule_names(JsonObject *rule, const char *syscall);
/* The set of calls that its "args" match. */
GArray *rule_get_set(JsonObject *rule);
/* A rule like model, which may be NULL, but for one call and one term. */
JsonObject *rule_derive(JsonObject *model, const char *syscall, const struct term *term);
