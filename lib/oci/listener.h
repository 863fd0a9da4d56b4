#pragma once

#include "bypass4netns-oci.h"

/* Takes a config that holds ports for the next container, and is let go once that has come. */
void listener_reserve(struct b4ns_oci_listener *listener, struct b4ns_config *reserved);
/* Whether it has no hand-over under way. */
bool listener_is_idle(const struct b4ns_oci_listener *listener);
