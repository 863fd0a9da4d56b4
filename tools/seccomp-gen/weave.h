#pragma once

#include "profile.h"

/* Adds the library's traps. No call that the profile refuses becomes allowed or trapped. */
bool weave_traps(JsonObject *profile, const char *listener, GError **error);
