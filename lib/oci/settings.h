#pragma once

#include "bypass4netns-oci.h"
#include "json.h"

/* Adds the "annotations" of a config.json or of a state. The list remembers a failure. */
void settings_add_annotations(struct b4ns_oci_settings *settings, JsonObject *holder);
