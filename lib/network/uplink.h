#pragma once

#include "network/links.h"

/* Whether this tap or veth is the engine's work. */
typedef bool (*uplink_fn)(const struct link *link, void *data);

/* Gives an uplink that has no link the first accepted one with a default route. Notes its routes.
 */
void uplink_learn(struct uplink *uplink, struct routes *routes, uplink_fn accept, void *data);
/* Whether there is any link that could be one. */
bool uplink_has_candidate(struct routes *routes);
