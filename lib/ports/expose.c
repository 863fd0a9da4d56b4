/*
 * Matches listeners with published ports. Each port that leads to a listener gets a forwarder on
 * the host, but for the one port that a switched listener is on itself. Listeners that share an
 * address share their forwarders, so a server can replace its listener and lose no client.
 */
#include "ports/expose.h"

#include "datagrams/sources.h"
#include "model/config.h"
#include "model/extras.h"
#include "model/port.h"
#include "network/network.h"
#include "network/routes.h"
#include "ports/forwarder.h"
#include "ports/outside.h"
#include "sockets/records.h"

bool publish_covers(const struct b4ns_container *container, uint16_t container_port, bool udp)
{
	g_autoptr(GPtrArray) ports = config_ports_to(container->config, container_port);

	for (guint i = 0; i < ports->len; i++)
		if (((struct port *)ports->pdata[i])->mapping.udp == udp)
			return true;
	return false;
}

/* IPv6 links have several addresses. */
bool publish_faces_outside(struct b4ns_container *container, const struct in6_addr *ip)
{
	struct in6_addr own = network_own_address(container->network, AF_INET);
	struct route route;

	if (ip_is_any(ip))
		return true;
	if (!ip_is_routable(ip) || ip_family(ip) == AF_INET)
		return ip_is_routable(ip) && ip_equal(ip, &own);
	route = network_route(container->network, ip);
	return route.kind == ROUTE_LOCAL && route.ifindex == container->state->uplink.ifindex;
}

/* Listeners on two addresses are not one group, and must not become one on the host. */
static bool is_outranked(const struct b4ns_container *container, const struct binding *inside,
			 const struct listener *self)
{
	const GPtrArray *group = listeners_on(container, inside->address.port);
	const struct in6_addr *ip = &inside->address.ip;

	if (ip_is_any(ip))
		return false;
	for (guint i = 0; group && i < group->len && group->pdata[i] != self; i++) {
		const struct listener *other = group->pdata[i];
		const struct in6_addr *others = &other->inside.address.ip;

		if (other->listening && other->inside.udp == inside->udp &&
		    (other->switched || other->is_published) && !ip_is_any(others) &&
		    ip_family(others) == ip_family(ip) && !ip_equal(others, ip))
			return true;
	}
	return false;
}

static enum b4ns_reason check_exposed(struct b4ns_container *container,
				      const struct binding *inside, const struct listener *self)
{
	if (!publish_covers(container, inside->address.port, inside->udp) ||
	    !publish_faces_outside(container, &inside->address.ip))
		return B4NS_REASON_LOCAL;
	/* A container without a network stays offline. */
	if (!container->state->uplink.ifindex || publish_is_cut_off(container))
		return B4NS_REASON_NO_UPLINK;
	return is_outranked(container, inside, self) ? B4NS_REASON_PORT_TAKEN : B4NS_REASON_NONE;
}

enum b4ns_reason publish_place(struct b4ns_container *container, const struct binding *inside,
			       struct binding *host)
{
	enum b4ns_reason reason = check_exposed(container, inside, NULL);
	g_autoptr(GPtrArray) ports = config_ports_to(container->config, inside->address.port);

	if (reason)
		return reason;
	reason = B4NS_REASON_LOCAL;
	for (guint i = 0; i < ports->len; i++) {
		struct port *port = ports->pdata[i];

		if (!mapping_place(&port->mapping, inside, host))
			continue;
		if (port_take(port, container))
			return B4NS_REASON_NONE;
		reason = B4NS_REASON_PORT_TAKEN;
	}
	return reason;
}

static bool keep_forwarder(const struct listener *listener, const struct binding *host,
			   GPtrArray *before, GPtrArray *after)
{
	struct forwarder *forwarder = NULL;

	for (guint i = 0; i < after->len; i++)
		if (forwarder_leads_to(after->pdata[i], host, listener))
			return true;
	for (guint i = 0; !forwarder && before && i < before->len; i++)
		if (forwarder_leads_to(before->pdata[i], host, listener))
			forwarder = g_ptr_array_steal_index_fast(before, i);
	if (!forwarder)
		forwarder = forwarder_new_host(listener, host);
	if (!forwarder)
		return false;
	forwarder_update(forwarder, listener);
	g_ptr_array_add(after, forwarder);
	return true;
}

/* An accept that waits in the kernel is beyond our reach, so this is said before clients can come.
 */
static void expect_clients(struct listener *listener)
{
	struct b4ns_container *container = listener->container;
	struct record *record = records_find(container->records, listener->cookie);

	if (!record || listener->switched || listener->inside.udp ||
	    !(publish_covers(container, listener->inside.address.port, false) ||
	      config_choice(container->config, CHOICE_ACCEPT_TRAPS)) ||
	    !publish_faces_outside(container, &listener->inside.address.ip))
		return;
	record->flags |= RECORD_TAKES_CLIENTS;
	listener->takes_clients = container->state->has_relayed = true;
}

static void reconcile_forwarders(struct listener *listener, GPtrArray *before, GPtrArray *after)
{
	struct b4ns_container *container = listener->container;
	bool exposed =
		listener->listening && !check_exposed(container, &listener->inside, listener);
	g_autoptr(GPtrArray) ports =
		config_ports_to(container->config, listener->inside.address.port);

	expect_clients(listener);
	listener->withdrawn = listener->switched;
	listener->is_published = false;
	for (guint i = 0; i < ports->len; i++) {
		struct port *port = ports->pdata[i];
		struct binding host;

		if (!mapping_place(&port->mapping, &listener->inside, &host))
			continue;
		if (listener->switched && binding_equal(&host, &listener->host)) {
			listener->withdrawn = false;
			port->owner = container;
		} else if (exposed && port_take(port, container) &&
			   keep_forwarder(listener, &host, before, after)) {
			if (!listener->switched && !listener->is_published)
				listener->host = host;
			listener->is_published = true;
		}
	}
	container->listeners->has_withdrawn |= listener->withdrawn;
}

/*
 * At a listener that is on the host, a caller on the host's loopback would pass for localhost.
 * And a UDP socket on every address answers from the one that the host's routes choose.
 */
static bool may_mistake_callers(const struct listener *listener)
{
	const struct in6_addr *ip = &listener->host.address.ip;

	if (listener->inside.udp)
		return ip_is_any(ip);
	return !listener->container->state->names_callers && (ip_is_any(ip) || ip_is_loopback(ip));
}

static enum diversion choose_diversion(const struct listener *listener)
{
	if (!listener->switched || !listener->listening)
		return DIVERT_NONE;
	if (listener->withdrawn || publish_is_cut_off(listener->container))
		return DIVERT_REFUSED;
	if (network_is_filtered(listener->container->network))
		return DIVERT_FILTERED;
	return may_mistake_callers(listener) ? DIVERT_MISTAKEN : DIVERT_NONE;
}

void publish_reconcile_all(struct b4ns_container *container)
{
	g_autoptr(GList) ports = g_hash_table_get_keys(container->listeners->by_port);

	for (const GList *item = ports; item; item = item->next)
		publish_reconcile(container, (uint16_t)GPOINTER_TO_UINT(item->data));
}

/* One diverter serves a whole SO_REUSEPORT group on the host. */
static void reconcile_diverter(const GPtrArray *group, struct listener *listener)
{
	struct listeners *listeners = listener->container->listeners;
	enum diversion diversion = choose_diversion(listener);
	struct members members = { 0 };

	for (guint i = 0; diversion && i < group->len; i++) {
		const struct listener *other = group->pdata[i];

		if (!listener_shares_group(listener, other))
			continue;
		if (other->diverter && other != listener)
			return;
		members.present += other->in_group;
		members.expected += !other->has_left;
	}
	if (diversion == DIVERT_MISTAKEN && listener->inside.udp && !listeners->sources)
		listeners->sources = sources_new(listener->container, publish_reconcile_all);
	forwarder_divert(listener, diversion, members);
}

bool publish_is_direct(const struct listener *listener)
{
	return listener->switched && listener->listening &&
	       choose_diversion(listener) <= DIVERT_MISTAKEN;
}

void publish_reconcile(struct b4ns_container *container, uint16_t container_port)
{
	const GPtrArray *group = listeners_on(container, container_port);
	GHashTable *forwarders = container->listeners->forwarders;
	void *key = GUINT_TO_POINTER(container_port);
	g_autoptr(GPtrArray) after = g_ptr_array_new_with_free_func((GDestroyNotify)forwarder_free);

	for (guint i = 0; group && i < group->len; i++) {
		reconcile_forwarders(group->pdata[i], g_hash_table_lookup(forwarders, key), after);
		reconcile_diverter(group, group->pdata[i]);
	}
	if (after->len)
		g_hash_table_insert(forwarders, key, g_steal_pointer(&after));
	else
		g_hash_table_remove(forwarders, key);
	EXTRA_RUN(listeners_changed, container, container_port);
}
