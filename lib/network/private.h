/* What network.c keeps up to date, and flows.c answers from. */
#pragma once

#include "network/engine.h"
#include "network/spares.h"
#include "network/sweep.h"

struct network {
	struct b4ns_container *container;
	container_fn changed, cut;
	struct identity identity;
	struct spares spares;
	struct sweep *sweep;

	/* Set when the namespace is opened. */
	int namespace;
	uint64_t cookie;
	struct routes *routes;
	struct firewall *firewall;
	struct diag *diag;
	int port_limit;	 /* its ip_unprivileged_port_start */
	bool has_warned; /* that it cannot be opened */

	struct engine_client client;
	struct engine *engine; /* behind the uplink */
	int refused_link;      /* the newest that had no engine behind it */
	gint64 next_search, search_pause;

	/* Read again after each change. */
	struct link link; /* the uplink */
	unsigned int selectors;
	bool connected, limited;
	uint32_t tap_rate;
	int route_mss[2]; /* the lowest that any route sets, for IPv4 and IPv6 */
	enum b4ns_reason filtered;
	GHashTable *tunnels; /* a set of struct tunnel */

	bool loads_legacy;	     /* a program has tried to load legacy iptables rules */
	bool needs_callback;	     /* something has changed in the container's own namespace */
	bool needs_sweep;	     /* whatever the engine's rules are */
	struct timer *refresh_timer; /* from a change until the above is read again */
	struct timer *grace_timer;   /* from a change until open connections are judged */
	gint64 grace_limit;
	struct timer *recheck_timer; /* for rules that change without an event */
};

/* Has the open connections judged again in a while. */
void network_schedule_recheck(struct network *network);

/* A rule on marks does not count: a marked socket stays in the container anyway. */
static inline bool has_routing_rules(const struct network *network)
{
	return network->selectors & ~SELECTS_MARK;
}
