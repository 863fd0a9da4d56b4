#pragma once

#include "network/firewall.h"

/* One of the namespaces that a container's packets pass: its own first, and the host's last. */
struct tunnel_layer {
	struct routes *routes;
	struct firewall *firewall; /* NULL for the host's, which we may not read */
	int way_out; /* the link to the next layer; in the last, the one that a host socket takes */
};

/* Whether the ordinary way to this address may be encrypted where a host socket's is not. */
bool tunnel_may_carry(const struct tunnel_layer *layers, size_t count, const struct in6_addr *ip);
