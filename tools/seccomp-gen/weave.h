#pragma once

#include "profile.h"

/*
 * Adds the library's traps, basic and of these enum b4ns_traps. No call that the profile refuses
 * becomes allowed or trapped. listener may be NULL.
 */
bool weave_traps(JsonObject *profile, const char *listener, unsigned int levels, GError **error);
