/* What has become of a container's ports and listeners, for the embedder to show. */
#include <errno.h>

#include "api/life.h"
#include "model/config.h"
#include "model/port.h"
#include "network/network.h"
#include "ports/publish.h"
#include "queue/queue.h"
#include "sockets/records.h"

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
		    (queue_is_open(listener) && listener->host_listeners->len))
			return B4NS_PORT_SWITCHED;
		if (listener->host_listeners->len ||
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

static enum b4ns_reason why_slow(const struct listener *listener)
{
	struct b4ns_container *container = listener->container;
	const struct record *record = records_find(container->records, listener->cookie);

	if (listener->inside.udp || !listener->listening || publish_is_direct(listener) ||
	    queue_is_open(listener) ||
	    !publish_faces_outside(container, &listener->inside.address.ip))
		return B4NS_REASON_NONE;
	if (!publish_covers(container, listener->inside.address.port, false))
		return B4NS_REASON_NOT_PUBLISHED;
	if (publish_is_cut_off(container))
		return B4NS_REASON_NO_UPLINK;
	if (network_is_filtered(container->network))
		return network_why_filtered(container->network);
	return record && record->reason > B4NS_REASON_LOCAL ? record->reason :
							      B4NS_REASON_PUBLISHED_LATE;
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
