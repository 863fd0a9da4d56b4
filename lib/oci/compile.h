#pragma once

#include "json.h"

/* Has libseccomp make a filter of a plain OCI profile, as a runtime would, and discards it. */
bool compile_profile(JsonObject *profile, GError **error);
