#pragma once

#include "bypass4netns.h"
#include "crun.h"

/* Gives config the container's own settings. On failure, says why and returns a negative errno. */
int bundle_configure(struct b4ns_config *config, const struct plugin_facts *facts);
/* When a plugin fails to start, crun exits, and without a cgroup it leaves the container running.
 */
void bundle_end_container(const struct plugin_facts *facts);
