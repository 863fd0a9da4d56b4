/*
 * Matches listeners with published ports. A listener is on at most one host port itself. Each
 * other port that maps to it, and every port of one that could not be switched, gets a gate.
 */
#include "ports/expose.h"

#include "model/config.h"
#include "model/port.h"
#include "network/network.h"
#include "network/routes.h"
#include "ports/forwarder.h"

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

	for (guint i = 0; group && i < group->len && group->pdata[i] != self; i++) {
		const struct listener *other = group->pdata[i];
		const struct in6_addr *others = &other->inside.address.ip;

		if (other->listening && other->inside.udp == inside->udp &&
		    (other->switched || other->host_listeners->len) && !ip_is_any(ip) &&
		    !ip_is_any(others) && ip_family(others) == ip_family(ip) &&
		    !ip_equal(others, ip))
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
	if (!container->state->uplink.ifindex)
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

static bool shares_host_socket_group(const struct listener *a, const struct listener *b)
{
	return a->switched && a->listening && a->family == b->family &&
	       binding_equal(&a->host, &b->host);
}

/* One diversion serves a whole SO_REUSEPORT group: its first listener has it. Returns the size. */
static unsigned int count_diverted(const GPtrArray *group, const struct listener *listener)
{
	unsigned int count = 0;

	for (guint i = 0; i < group->len; i++)
		if (shares_host_socket_group(group->pdata[i], listener) && !count++ &&
		    group->pdata[i] != listener)
			return 0;
	return count;
}

static void want_host_listener(struct listener *listener, GPtrArray *before,
			       const struct binding *host, unsigned int diverted)
{
	struct forwarder *gate = NULL;

	for (guint i = 0; !gate && i < before->len; i++)
		if (forwarder_is_for(before->pdata[i], host, diverted))
			gate = g_ptr_array_steal_index_fast(before, i);
	/* An outdated diversion must leave the group before the new one counts its place. */
	for (guint i = before->len; !gate && i-- > 0;)
		if (forwarder_is_on(before->pdata[i], host))
			g_ptr_array_remove_index_fast(before, i);
	if (!gate)
		gate = forwarder_new_host(listener, host, diverted);
	if (gate)
		g_ptr_array_add(listener->host_listeners, gate);
}

static void reconcile_listener(const GPtrArray *group, struct listener *listener)
{
	struct b4ns_container *container = listener->container;
	g_autoptr(GPtrArray) before = listener->host_listeners;
	bool exposed =
		listener->listening && !check_exposed(container, &listener->inside, listener);
	g_autoptr(GPtrArray) ports =
		config_ports_to(container->config, listener->inside.address.port);

	listener->withdrawn = listener->switched;
	listener->host_listeners = g_ptr_array_new_with_free_func((GDestroyNotify)forwarder_free);
	for (guint i = 0; i < ports->len; i++) {
		struct port *port = ports->pdata[i];
		unsigned int diverted = 0;
		struct binding host;

		if (!mapping_place(&port->mapping, &listener->inside, &host))
			continue;
		if (listener->switched && binding_equal(&host, &listener->host)) {
			listener->withdrawn = false;
			port->owner = container;
			if (listener->listening && network_is_filtered(container->network))
				diverted = count_diverted(group, listener);
			if (!diverted)
				continue;
		} else if (!exposed || !port_take(port, container)) {
			continue;
		}
		want_host_listener(listener, before, &host, diverted);
	}
	container->listeners->has_withdrawn |= listener->withdrawn;
	/* We cannot take the socket back, but a gate can turn its callers away. */
	if (listener->withdrawn && listener->listening && count_diverted(group, listener))
		want_host_listener(listener, before, &listener->host,
				   count_diverted(group, listener));
}

bool publish_is_direct(const struct listener *listener)
{
	return listener->switched && listener->listening && !listener->withdrawn &&
	       !network_is_filtered(listener->container->network);
}

void publish_reconcile(struct b4ns_container *container, uint16_t container_port)
{
	const GPtrArray *group = listeners_on(container, container_port);

	for (guint i = 0; group && i < group->len; i++)
		reconcile_listener(group, group->pdata[i]);
	container->listeners->changed(container, container_port);
}
