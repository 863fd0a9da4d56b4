#pragma once

#include "json.h"
#include "term.h"

enum effect { REFUSES, ALLOWS, NOTIFIES };

/* Reads a profile of either dialect, as an editor may have saved it, and checks its shape. */
JsonObject *profile_parse(const char *bytes, size_t length, GError **error);
/* The profile that allows everything. */
JsonObject *profile_new_open(void);
char *profile_print(JsonObject *profile);

/* The rest is for a profile that one of the above has given. */
JsonArray *profile_get_rules(JsonObject *profile);
enum effect action_effect(const char *action);
bool rule_names(JsonObject *rule, const char *syscall);
/* The set of calls that its "args" match. */
GArray *rule_get_set(JsonObject *rule);
/* A rule like model, but for one call and one term. */
JsonObject *rule_derive(JsonObject *model, const char *syscall, const struct term *term);
