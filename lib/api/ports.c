/* What has become of a container's ports and listeners, for the embedder to show. */
#include <errno.h>

#include "api/life.h"
#include "model/config.h"
#include "model/port.h"
#include "network/network.h"
#include "ports/publish.h"
#include "ports/queue.h"

static enum b4ns_port_state state_of(struct b4ns_container *container, const struct port *port)
{
	const GPtrArray *group = listeners_refresh(container, port->mapping.container_port);
	enum b4ns_port_state state = B4NS_PORT_IDLE;

	if (!port_is_open_to(port, container))
		return B4NS_PORT_TAKEN;
	for (guint i = 0; group && i < group->len; i++) {
		const struct listener *listener = group->pdata[i];
		struct binding host;

		if (!mapping_place(&port->mapping, &listener->inside, &host))
			continue;
		if ((publish_is_direct(listener) && binding_equal(&host, &listener->host)) ||
		    queue_switches_clients(listener))
			return B4NS_PORT_SWITCHED;
		if (listener->is_published ||
		    (listener->diverter && !publish_is_cut_off(container)))
			state = B4NS_PORT_RELAYED;
	}
	return state;
}

int b4ns_container_get_port(struct b4ns_container *container, size_t index,
			    struct sockaddr_storage *host, uint16_t *container_port, int *protocol)
{
	auto_unlock lock = NULL;
	int result = life_enter(container, &lock);
	const struct port *port = result < 0 ? NULL : config_port(container->config, index);

	if (!port)
		return result == -EBUSY ? result : -ENOENT;
	address_export(&port->mapping.host, host);
	*container_port = port->mapping.container_port;
	*protocol = port->mapping.udp ? IPPROTO_UDP : IPPROTO_TCP;
	return (int)state_of(container, port);
}

static bool has_port(const struct listener *listener)
{
	g_autoptr(GPtrArray) ports =
		config_ports_to(listener->container->config, listener->inside.address.port);
	struct binding host;

	for (guint i = 0; i < ports->len; i++)
		if (mapping_place(&((struct port *)ports->pdata[i])->mapping, &listener->inside,
				  &host))
			return true;
	return false;
}

static enum b4ns_reason why_slow(const struct listener *listener)
{
	struct b4ns_container *container = listener->container;

	if (listener->inside.udp || !listener->listening || publish_is_direct(listener) ||
	    queue_switches_clients(listener) || queue_is_open(listener))
		return B4NS_REASON_NONE;
	if (!publish_faces_outside(container, &listener->inside.address.ip))
		return publish_covers(container, listener->inside.address.port, false) ?
			       B4NS_REASON_LOCAL :
			       B4NS_REASON_NONE;
	if (!has_port(listener))
		return B4NS_REASON_NOT_PUBLISHED;
	if (publish_is_cut_off(container))
		return B4NS_REASON_NO_UPLINK;
	if (listener->switched && network_is_filtered(container->network))
		return network_why_filtered(container->network);
	return listener->is_published ? queue_why_relayed(listener) : B4NS_REASON_PORT_TAKEN;
}

int b4ns_container_get_slow_listener(struct b4ns_container *container, size_t index,
				     struct sockaddr_storage *address)
{
	g_autoptr(GPtrArray) all = NULL;

	auto_unlock lock = NULL;
	int result = life_enter(container, &lock);

	if (result < 0)
		return result == -EBUSY ? result : -ENOENT;
	if (index == 0)
		listeners_reconcile(container);
	all = listeners_list(container);
	for (guint i = 0; i < all->len; i++) {
		const struct listener *listener = all->pdata[i];
		enum b4ns_reason reason = why_slow(listener);

		if (reason && index-- == 0) {
			address_export(&listener->inside.address, address);
			return (int)reason;
		}
	}
	return -ENOENT;
}
