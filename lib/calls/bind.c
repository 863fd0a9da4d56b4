/* bind: the kernel does it in the container, once we have cleared away what is ours. */
#include "calls/datagram.h"
#include "calls/handlers.h"
#include "calls/parked.h"
#include "config.h"
#include "fd.h"
#include "kernel.h"
#include "network/network.h"
#include "peers/publish.h"
#include "switch/home.h"
#include "switch/install.h"

static int bind_as_deputy(void *data)
{
	const struct call *call = data;

	return or_errno(bind(call->sock.fd, &call->address.any, call->address.length));
}

/* If a signal cuts the switch short, the restart must still be told what became of the bind. */
static struct reply publish_bound(struct call *call, int result)
{
	if (result == 0)
		listen_publish(call, -1);
	return reply_result(result);
}

/* UDP has no listen. If the bind fails after all, the relay only leads nowhere for a while. */
static struct reply bind_datagram(struct call *call)
{
	struct b4ns_container *container = call->container;
	struct listener *listener = listeners_find(container, call->sock.cookie);
	struct binding inside;

	if (call->sock.local.port || !sock_get_binding(&call->sock, &inside) ||
	    !address_from_sockaddr(&call->address.any, call->address.length, &inside.address) ||
	    !inside.address.port)
		return reply_continue();
	if (listener)
		listener_drop(listener);
	if (config_udp(container->config) && publish_covers(container, inside.address.port, true))
		return park_for_deputy(call, NULL, bind_as_deputy, call, publish_bound);
	listener = listener_new(container, &call->sock, &inside, -1, NULL);
	if (listener)
		listener_open(listener, NULL);
	return reply_continue();
}

static struct reply bind_in_container(struct call *call)
{
	struct b4ns_container *container = call->container;
	uint16_t port = ntohs(call->address.in.sin_port);

	if (!call->sock.local.port && (sock_is_tcp(&call->sock) || config_udp(container->config))) {
		container->state->has_picked |= !port;
		if (!port)
			call_note(call, RECORD_PORT_PICKED);
		else
			call_unnote(call, RECORD_PORT_PICKED);
	}
	listeners_refresh(container, port);
	if (sock_is_udp(&call->sock))
		return bind_datagram(call);
	/* nerdctl does not trap listen, so this is our last chance. Only the caller's rights count.
	 */
	if (container->state->nerdctl && publish_covers(container, port, false))
		return park_for_deputy(call, NULL, bind_as_deputy, call, publish_bound);
	return reply_continue();
}

/* The kernel looks at the address before it finds the socket in use. */
static int refuse_bind(struct call *call)
{
	struct address address;

	if (call->sock.family == AF_INET && call->address.any.sa_family != AF_INET &&
	    call->address.length >= sizeof(call->address.in))
		return -EAFNOSUPPORT;
	if (call->sock.family == AF_INET &&
	    address_from_sockaddr(&call->address.any, call->address.length, &address) &&
	    ip_is_routable(&address.ip) && !sock_get_int(call->sock.fd, IPPROTO_IP, IP_FREEBIND) &&
	    network_route(call->container->network, &address.ip).kind != ROUTE_LOCAL)
		return -EADDRNOTAVAIL;
	return -EINVAL;
}

struct reply handle_bind(struct call *call)
{
	struct reply reply;
	int result = call_take_socket(call);

	if (result == 0 && call->sock.side != SIDE_CONTAINER && call->sock.side != SIDE_HOST)
		return reply_continue();
	if (result == 0)
		result = call_read_address(call, call->args[1], (int)call->args[2]);
	if (result < 0)
		return call->sock.side == SIDE_HOST ? call_fail(call, result) : reply_continue();
	if (install_copies(call) < 0)
		return reply_cancelled();
	if (call_recall(call, &reply))
		return call->sock.side == SIDE_CONTAINER ? publish_bound(call, (int)reply.result) :
							   reply;
	if (call->sock.side == SIDE_CONTAINER)
		return bind_in_container(call);

	if (sock_is_udp(&call->sock) && !datagram_is_ours(call))
		return reply_continue();
	if (sock_is_udp(&call->sock) || listeners_find(call->container, call->sock.cookie) ||
	    sock_get_state(call->sock.fd) != TCP_CLOSE)
		return reply_result(refuse_bind(call));
	result = home_return(call);
	return result < 0 ? reply_result(result) : bind_in_container(call);
}
