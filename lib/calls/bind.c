/*
 * bind: it is done in the container, once we have cleared away what is ours. It would undo a host
 * socket's seal, or take any port of the host's. So where a race could put such a socket under the
 * descriptor, we make the call ourselves.
 */
#include "calls/bind.h"

#include "calls/listen.h"
#include "enforce/enforce.h"
#include "model/config.h"
#include "model/extras.h"
#include "network/network.h"
#include "notify/held.h"
#include "notify/landlock.h"
#include "ports/publish.h"
#include "switch/back.h"
#include "switch/install.h"
#include "sys/fd.h"
#include "sys/kernel.h"
#include "traffic/traffic.h"

static int bind_as_caller(void *data)
{
	const struct call *call = data;

	return or_errno(bind(call->sock.fd, &call->address.any, call->address.length));
}

/* The helper may not have been allowed to become like the caller. */
static struct reply report_bound(struct call *call, int result)
{
	call->acted = result != -EPERM;
	return call->acted ? reply_result(result) : call_fail(call, result);
}

static struct reply bind_in_place(struct call *call)
{
	struct b4ns_container *container = call->container;
	struct call for_helper;

	if (!call->must_act)
		return reply_continue();
	/* Only there does the result not depend on who calls. */
	if (call->sock.side == SIDE_CONTAINER &&
	    !network_port_is_privileged(container->network, ntohs(call->address.in.sin_port)) &&
	    !call_may_be_confined(call)) {
		call->acted = call_is_waiting(call);
		return call->acted ? reply_result(bind_as_caller(call)) : reply_cancelled();
	}
	for_helper = *call;
	for_helper.address = call_address_for_helper(call);
	return hold_for_helper(call, NULL, bind_as_caller, &for_helper, report_bound);
}

/* UDP has no listen, and nerdctl's profile does not trap it, so this is our last chance. */
static bool is_switched_at_bind(const struct call *call)
{
	const struct b4ns_container *container = call->container;
	bool udp = sock_is_udp(&call->sock);

	return call->sock.side == SIDE_CONTAINER &&
	       (udp ? config_udp(container->config) != UDP_OFF : container->state->nerdctl) &&
	       publish_covers(container, ntohs(call->address.in.sin_port), udp);
}

/* If a signal cuts the switch short, the restart must still be told what became of the bind. */
static struct reply publish_bound(struct call *call, int result)
{
	if (result == 0)
		listen_publish(call, -1);
	return reply_result(result);
}

/* If the bind fails after all, the relay only leads nowhere for a while. */
static struct reply bind_datagram(struct call *call)
{
	struct b4ns_container *container = call->container;
	struct listener *listener = listeners_find(container, call->sock.cookie);
	struct binding inside;

	if (call->sock.local.port || !sock_get_binding(&call->sock, &inside) ||
	    !address_from_sockaddr(&call->address.any, call->address.length, &inside.address) ||
	    !inside.address.port)
		return bind_in_place(call);
	if (listener)
		listener_drop(listener);
	if (is_switched_at_bind(call))
		return hold_for_helper(call, NULL, bind_as_caller, call, publish_bound);
	listener = listener_new(container, &call->sock, &inside, -1, NULL);
	if (listener)
		listener_open(listener, NULL);
	return bind_in_place(call);
}

static struct reply bind_in_container(struct call *call)
{
	struct b4ns_container *container = call->container;
	uint16_t port = ntohs(call->address.in.sin_port);

	if (!call->sock.local.port && (sock_is_tcp(&call->sock) || config_udp(container->config))) {
		if (!port)
			call_note(call, RECORD_PORT_PICKED);
		else
			call_unnote(call, RECORD_PORT_PICKED);
	}
	if (port) {
		held_drop_cancelled(container);
		traffic_release_port(container, port);
	}
	listeners_refresh(container, port);
	if (sock_is_udp(&call->sock))
		return bind_datagram(call);
	if (is_switched_at_bind(call))
		return hold_for_helper(call, NULL, bind_as_caller, call, publish_bound);
	return bind_in_place(call);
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
	int result;

	call->must_act = !call_has_short_address(call) && call_can_be_raced(call);
	result = call_take_socket(call);
	if (result == 0)
		result = call_read_address(call, call->args[1], (int)call->args[2]);
	if (result < 0)
		return call_fail(call, result);
	/* Its frames would pass no hook of the firewall's. */
	if (!call->sock.family && enforce_has_rules(call->container) &&
	    sock_get_int(call->sock.fd, SOL_SOCKET, SO_DOMAIN) == AF_XDP) {
		call_report_refused(call, "an XDP socket under deny rules", NULL);
		return reply_result(-EPERM);
	}
	if (install_copies(call) < 0)
		return reply_cancelled();
	if (call_recall(call, &reply))
		return is_switched_at_bind(call) ? publish_bound(call, (int)reply.result) : reply;
	if (call->sock.side == SIDE_CONTAINER)
		return bind_in_container(call);
	if (call->sock.side != SIDE_HOST ||
	    (sock_is_udp(&call->sock) && !EXTRA_ASK(takes_datagrams, call)))
		return bind_in_place(call);
	if (sock_is_udp(&call->sock) || listeners_find(call->container, call->sock.cookie) ||
	    sock_get_state(call->sock.fd) != TCP_CLOSE)
		return reply_result(refuse_bind(call));
	result = switch_back(call);
	return result < 0 ? reply_result(result) : bind_in_container(call);
}
