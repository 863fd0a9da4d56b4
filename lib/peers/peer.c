/* Connections between containers: by way of the host, if the ordinary network would make them. */
#include "peers/peer.h"

#include "config.h"
#include "context.h"
#include "network/diag.h"
#include "network/network.h"
#include "network/routes.h"
#include "peers/directory.h"
#include "peers/probe.h"
#include "peers/publish.h"
#include "switch/records.h"
#include "switch/sock.h"

static void add_entry(GArray *entries, const GPtrArray *group, const struct in6_addr *ip,
		      uint16_t port)
{
	struct address inside = { *ip, port };
	const struct listener *found = publish_find_direct(group, &inside);

	if (found && ip_is_routable(ip) && binding_takes_family(&found->host, ip_family(ip))) {
		struct entry entry = { found->container, inside, found->host.address };

		g_array_append_val(entries, entry);
	}
}

/* Behind a user-space stack of its own, a container has no address that others could dial. */
void peer_advertise(struct b4ns_container *container, uint16_t port)
{
	const GPtrArray *group = listeners_on(container, port);
	const GArray *given = config_addresses(container->config);
	const struct uplink *uplink = &container->state->uplink;
	g_autoptr(GArray) entries = g_array_new(FALSE, FALSE, sizeof(struct entry));

	if (group && config_choice(container->config, CHOICE_PEERS)) {
		for (guint i = 0; given && i < given->len; i++)
			add_entry(entries, group, &g_array_index(given, struct in6_addr, i), port);
		if (!given && !uplink->is_tap) {
			add_entry(entries, group, &uplink->default4.source, port);
			add_entry(entries, group, &uplink->default6.source, port);
		}
	}
	directory_set_local(container->context->directory, container, port, entries);
}

/* Leaves the pin in *ifindex, or 0 if only loopback leads there. */
static bool find_way(const struct b4ns_context *context, int family, struct address *host,
		     int *ifindex)
{
	struct route route;

	if (ip_is_any(&host->ip)) {
		route = routes_default(context->routes, family);
		host->ip = route.kind && ip_is_routable(&route.source) ? route.source :
									 ip_loopback(family);
	}
	route = routes_lookup(context->routes, &host->ip);
	*ifindex = route.ifindex > LOOPBACK_IFINDEX ? route.ifindex : 0;
	return route.kind != ROUTE_NONE;
}

static bool aim(struct b4ns_verdict *verdict, const struct address *host, int ifindex)
{
	verdict->reason = B4NS_REASON_NONE;
	verdict->target = *host;
	verdict->ifindex = ifindex;
	return true;
}

static bool redirect_to_sibling(struct b4ns_verdict *verdict, const struct entry *entry)
{
	struct b4ns_container *container = verdict->container;
	struct question question = { entry->inside };
	struct address host = entry->host;
	int ifindex;

	g_strlcpy(question.witness, entry->container->key, sizeof(question.witness));
	if (!find_way(container->context, ip_family(&entry->inside.ip), &host, &ifindex) ||
	    (!ifindex && !container_is_strict(container)) ||
	    !probes_vouch(container->probes, &question))
		return false;
	verdict->sibling = true;
	return aim(verdict, &host, ifindex);
}

/* The host's own way there is probed too: a node's firewall may let in nothing but its tunnel. */
static bool redirect_to_node(struct b4ns_verdict *verdict, const struct address *host)
{
	struct b4ns_container *container = verdict->container;
	struct route route = routes_lookup(container->context->routes, &host->ip);
	bool allowed, reachable;

	if (route.kind == ROUTE_NONE || route.kind == ROUTE_LOCAL ||
	    route.ifindex <= LOOPBACK_IFINDEX)
		return false;
	allowed = probes_vouch(container->probes, &(struct question){ verdict->target });
	reachable = probes_vouch(container->probes, &(struct question){ *host, route.ifindex });
	return allowed && reachable && aim(verdict, host, route.ifindex);
}

/* A container without an uplink is to have no host socket at all. */
static bool may_call(struct b4ns_container *container)
{
	return container->state->uplink.ifindex &&
	       config_choice(container->config, CHOICE_SWITCHING) &&
	       config_choice(container->config, CHOICE_PEERS) &&
	       !network_is_filtered(container->network);
}

bool peer_redirect(struct b4ns_verdict *verdict)
{
	const struct directory *directory = verdict->container->context->directory;
	const GArray *entries = directory_get_local(directory, verdict->target.port);
	const struct address *remote = directory_get_remote(directory, &verdict->target);
	bool known = false;

	if ((!entries && !remote) || !may_call(verdict->container))
		return false;
	for (guint i = 0; entries && i < entries->len; i++) {
		const struct entry *entry = &g_array_index(entries, struct entry, i);

		if (!address_equal(&entry->inside, &verdict->target))
			continue;
		if (redirect_to_sibling(verdict, entry))
			return true;
		known = true;
	}
	if (!known && remote && redirect_to_node(verdict, remote))
		return true;
	/* Whatever the routes say, the host has no business with a container's address. */
	if (remote || (known && verdict->reason == B4NS_REASON_LOCAL))
		verdict->reason = B4NS_REASON_UNPROVEN;
	return false;
}

/* The record may outlast its socket, so the kernel is asked who is at the other end. */
bool peer_name_caller(const struct b4ns_container *container, int fd, struct address *name)
{
	const struct b4ns_container *caller;
	const struct record *record;
	struct address local, peer;

	if (!sock_get_peer(fd, &peer))
		return false;
	caller = directory_get_caller(container->context->directory, peer.port);
	record = caller ? records_find_by_port(caller->records, peer.port) : NULL;
	if (!record || !sock_get_local(fd, &local) ||
	    diag_find(container->context->diag, &peer, &local,
		      routes_lookup(container->context->routes, &local.ip).ifindex) !=
		    record->cookie)
		return false;
	*name = (struct address){ record->local.ip,
				  record->local.port ? record->local.port : peer.port };
	return true;
}
