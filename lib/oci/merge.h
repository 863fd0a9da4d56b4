#pragma once

#include "json.h"

/* See b4ns_oci_profile_add_traps(). The profile has passed schema_check(). */
bool merge_traps(JsonObject *profile, const char *listener, unsigned int levels, GError **error);
