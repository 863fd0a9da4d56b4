#pragma once

#include "network.h"

/* False for a forwarder whose process we cannot find, and whose ports must therefore stay slow. */
bool forwarder_can_release(const struct network *network);
/* Has Podman's running forwarder let go of network->ports, and notes that. */
bool forwarder_release(struct network *network, GError **error);
/* Gives it any ports that were withheld and that we have not taken. network may be NULL. */
bool forwarder_settle(struct network *network, GError **error);
