/* Connections between containers: by way of the host, if the ordinary network would make them. */
#include "peers/peer.h"

#include "model/config.h"
#include "network/network.h"
#include "network/routes.h"
#include "peers/directory.h"
#include "peers/probe.h"
#include "ports/publish.h"
#include "ports/queue.h"

/* A sibling is switched only to a listener on the host. Other nodes reach the forwarder as well. */
static void add_entry(GArray *entries, struct b4ns_container *container, const struct in6_addr *ip,
		      uint16_t port)
{
	struct address inside = { *ip, port };
	const struct listener *direct = publish_find_direct(listeners_on(container, port), &inside);
	const struct listener *found =
		direct ? direct : listeners_find_taking(container, &inside, false);

	if (found && ip_is_routable(ip) && binding_takes_family(&found->host, ip_family(ip)) &&
	    (direct ||
	     (queue_switches_clients(found) && !network_is_filtered(container->network)))) {
		struct entry entry = { container, inside, found->host.address,
				       network_get_diag(container->network), direct != NULL };

		g_array_append_val(entries, entry);
	}
}

/* Behind a user-space stack of its own, a container has no address that others could dial. */
void peer_advertise(struct b4ns_container *container, uint16_t port)
{
	const GPtrArray *group = listeners_on(container, port);
	g_autoptr(GArray) given = config_addresses(container->config);
	const struct uplink *uplink = &container->state->uplink;
	g_autoptr(GArray) entries = g_array_new(FALSE, FALSE, sizeof(struct entry));

	if (group && network_get_diag(container->network) &&
	    config_choice(container->config, CHOICE_PEERS)) {
		for (guint i = 0; given && i < given->len; i++)
			add_entry(entries, container, &g_array_index(given, struct in6_addr, i),
				  port);
		if (!given && !uplink->is_tap) {
			add_entry(entries, container, &uplink->default4.source, port);
			add_entry(entries, container, &uplink->default6.source, port);
		}
	}
	directory_set_local(container->context->directory, container, port, entries);
}

/* A port on every address is dialled at the host's own, so that the caller does not seem local. */
static struct address find_way(const struct b4ns_context *context, int family, struct address host)
{
	struct route route = routes_default(context->routes, family);

	if (ip_is_any(&host.ip))
		host.ip = route.kind && ip_is_routable(&route.source) ? route.source :
									ip_loopback(family);
	return host;
}

static bool aim(struct b4ns_verdict *verdict, const struct address *host)
{
	verdict->reason = B4NS_REASON_NONE;
	verdict->target = *host;

	return true;
}

static bool redirect_to_sibling(struct b4ns_verdict *verdict, const struct entry *entry)
{
	struct b4ns_container *container = verdict->container;
	struct address host =
		find_way(container->context, ip_family(&entry->inside.ip), entry->host);

	verdict->sibling =
		probes_vouch(container->probes,
			     &(struct question){ entry->inside, .witness = entry->connections });
	return verdict->sibling && aim(verdict, &host);
}

/* The host's own way there is probed too: a node's firewall may let in nothing but its tunnel. */
static bool redirect_to_node(struct b4ns_verdict *verdict, const struct address *host)
{
	struct b4ns_container *container = verdict->container;
	struct route route = routes_lookup(container->context->routes, &host->ip);
	bool allowed, reachable;

	if (route.kind == ROUTE_NONE || route.kind == ROUTE_LOCAL)
		return false;
	allowed = probes_vouch(container->probes, &(struct question){ verdict->target });
	reachable = probes_vouch(container->probes, &(struct question){ *host, .from_host = true });
	return allowed && reachable && aim(verdict, host);
}

/* A container without an uplink is to have no host socket at all. */
static bool may_call(struct b4ns_container *container)
{
	return network_is_connected(container->network) &&
	       config_choice(container->config, CHOICE_SWITCHING) &&
	       config_choice(container->config, CHOICE_PEERS) &&
	       !network_is_filtered(container->network);
}

bool peer_redirect(struct b4ns_verdict *verdict)
{
	struct directory *directory = verdict->container->context->directory;
	g_autoptr(GArray) entries = directory_get_local(directory, verdict->target.port);
	struct address host;
	bool remote = directory_get_remote(directory, &verdict->target, &host);
	bool known = false, unproven = false;

	if ((!entries && !remote) || !may_call(verdict->container))
		return false;
	for (guint i = 0; entries && i < entries->len; i++) {
		const struct entry *entry = &g_array_index(entries, struct entry, i);

		if (!address_equal(&entry->inside, &verdict->target))
			continue;
		if (entry->is_direct && redirect_to_sibling(verdict, entry))
			return true;
		known = true;
		unproven |= entry->is_direct;
	}
	if (!known && remote && !config_choice(verdict->container->config, CHOICE_SKIP_TUNNELS) &&
	    network_would_skip_tunnel(verdict->container->network, &verdict->target, &host.ip)) {
		verdict->reason = B4NS_REASON_TUNNEL;
		return false;
	}
	if (!known && remote && redirect_to_node(verdict, &host))
		return true;
	/* Whatever the routes say, the host has no business with a container's address. */
	if (remote || (unproven && verdict->reason == B4NS_REASON_LOCAL))
		verdict->reason = B4NS_REASON_UNPROVEN;
	return false;
}
