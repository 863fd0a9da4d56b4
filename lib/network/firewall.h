#pragma once

#include "sys/loop.h"

enum { LEGACY_FAMILIES = 2 };

/* Descriptors that must be opened inside the container's namespace; negative if they cannot be. */
struct firewall_fds {
	int queries, events;
	int legacy[LEGACY_FAMILIES];
};

struct firewall;

/* Runs in a helper. */
void firewall_open(struct firewall_fds *fds);
/* Takes the descriptors. */
struct firewall *firewall_new(struct loop *loop, const struct firewall_fds *fds, timer_fn changed,
			      void *data);
void firewall_free(struct firewall *firewall);

/* True as well if we cannot tell. */
bool firewall_has_rules(struct firewall *firewall);
/*
 * Looks for legacy iptables, unless it has just done so. Returns false if the descriptors should be
 * opened again, as when the kernel has loaded a module since.
 */
bool firewall_look(struct firewall *firewall, bool now);
