#pragma once

#include "network.h"

/* Has Podman's running forwarder let go of network->ports, and notes that. */
bool forwarder_release(struct network *network, GError **error);
