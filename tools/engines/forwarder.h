#pragma once

#include "network.h"

/* Has Podman's running forwarder let go of network->ports. network->taken says whether it has. */
bool forwarder_release(struct network *network, GError **error);
/* Gives it any ports that were withheld and that we have not taken. network may be NULL. */
bool forwarder_settle(struct network *network, GError **error);
