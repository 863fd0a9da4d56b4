#pragma once

#include "json.h"

/* Checks a profile of either dialect. Gives each key its usual case, and each rule its "names". */
bool schema_check(JsonObject *profile, GError **error);
