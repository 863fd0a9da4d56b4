#pragma once

#include "spec.h"

/* An annotation that each of nerdctl's containers has. */
#define NERDCTL_FOLDER "nerdctl/state-dir"

/* The struct mapping of each TCP port that nerdctl has published for the container. */
GArray *nerdctl_list_mappings(const struct spec *spec);
