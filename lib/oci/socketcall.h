#pragma once

#include "rule.h"

/* Whether rules for socketcall are derived from those for this call, and no rule hides them. */
bool socketcall_derives_from(JsonObject *profile, const char *syscall);
/* Whether what is derived from some term of the set has no condition but the call's number. */
bool socketcall_needs_only_number(const GArray *set);
/* The first rule with this effect from which such a rule is derived for this number, or NULL. */
JsonObject *socketcall_find_source(JsonObject *profile, uint64_t number, enum effect effect);
/* Whether any such derived rule has another action than this rule for socketcall. */
bool socketcall_has_clash(JsonObject *profile, JsonObject *rule);
/* Turns a set of socketcalls into a term for each number that is not so refused. */
bool socketcall_enumerate(JsonObject *profile, GArray *set);
