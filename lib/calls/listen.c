/*
 * listen: it is done in the container, and then we publish the listener. Under nerdctl's profile
 * and host-listeners, a listener of the host's takes its place. No other host socket may listen.
 */
#include "calls/listen.h"

#include "model/config.h"
#include "model/event.h"
#include "model/port.h"
#include "network/network.h"
#include "notify/held.h"
#include "ports/forwarder.h"
#include "ports/publish.h"
#include "ports/queue.h"
#include "sockets/options.h"
#include "sockets/records.h"
#include "sockets/seal.h"
#include "sockets/strict.h"
#include "switch/back.h"
#include "switch/describe.h"
#include "switch/install.h"
#include "sys/fd.h"
#include "sys/kernel.h"
#include "sys/label.h"

/* Also runs in a credential helper. */
static int listen_now(void *data)
{
	const struct call *call = data;

	return or_errno(listen(call->sock.fd, (int)call->args[1]));
}

/* A negative backlog leaves the listening to the program, whose call is not trapped. */
static int switch_listener(struct call *call, const struct binding *inside,
			   const struct binding *host, int backlog)
{
	struct b4ns_container *container = call->container;
	auto_fd fresh = -1;
	auto_fd old = -1;
	struct listener *listener;
	int result, sealed = 0, mss = forwarder_find_mss(container, host);

	if (!config_choice(container->config, CHOICE_SWITCHING) ||
	    (inside->udp && !config_udp(container->config)))
		return B4NS_REASON_IGNORED;
	if (network_is_filtered(container->network))
		return network_why_filtered(container->network);
	/* Each of its clients would have to be relayed, so as not to pass for localhost. */
	if (inside->udp && ip_is_loopback(&host->address.ip))
		return B4NS_REASON_LOCAL;
	fresh = label_make_like(call->sock.fd, call->sock.family, call->sock.protocol);
	if (fresh < 0)
		return fresh == -EACCES ? B4NS_REASON_LABEL : B4NS_REASON_RESOURCES;
	if (options_replay(container, &call->sock, fresh, NULL))
		return B4NS_REASON_OPTION;
	if (mss)
		sock_set_int(fresh, IPPROTO_TCP, TCP_MAXSEG, mss);
	if (port_join(fresh, call->sock.family, host) < 0)
		return B4NS_REASON_PORT_TAKEN;
	if (!inside->udp)
		sealed = seal_listener(container->context->seal, fresh, call->sock.protocol,
				       host->address.port);
	if (sealed < 0)
		return B4NS_REASON_OPTION;
	if (backlog >= 0 && listen(fresh, backlog) < 0)
		return B4NS_REASON_PORT_TAKEN;
	listener = listener_new(container, &call->sock, inside, fresh, host);
	if (!listener)
		return B4NS_REASON_RESOURCES;

	/* One that has a port and has not listened yet can still be connected. */
	container->state->has_unsealed |= !inside->udp && (!sealed || backlog < 0);
	container->state->has_listened |= !inside->udp;
	result = install_beside(call, &fresh, &old);
	if (result != 0) {
		listener_drop(listener);
		return result;
	}
	listener_open(listener, &old);
	event_listening(call);
	return install_copies(call);
}

/* Each client is checked again, since an option can be set at any time. */
static bool has_odd_option(const struct call *call)
{
	auto_fd sample = sock_make(call->sock.family, IPPROTO_TCP);

	return sample >= 0 && options_inherit(call->container, &call->sock, sample) < 0;
}

struct reply listen_publish(struct call *call, int backlog)
{
	struct b4ns_container *container = call->container;
	struct binding inside, host;
	struct listener *listener;
	int result;

	if (!sock_get_binding(&call->sock, &inside))
		return reply_result(0);
	result = publish_place(container, &inside, &host);
	if (result == 0 && (inside.udp || container_uses_host_listeners(container))) {
		result = switch_listener(call, &inside, &host, backlog);
		if (result <= 0)
			return result < 0 ? reply_cancelled() : reply_result(0);
	}
	listener = listener_new(container, &call->sock, &inside, -1, NULL);
	if (!listener)
		return reply_result(0);
	if (result != B4NS_REASON_LOCAL && (inside.udp || publish_lacks_accept_trap(container)))
		listener->reason = result;
	else if (result != B4NS_REASON_LOCAL && has_odd_option(call))
		listener->reason = B4NS_REASON_OPTION;
	listener_open(listener, NULL);
	if (queue_switches_clients(listener))
		event_listening(call);
	else if (result != B4NS_REASON_LOCAL)
		event_kept(container,
			   result ? (enum b4ns_reason)result : queue_why_relayed(listener),
			   "a listener on", &inside.address);
	return reply_result(0);
}

/* The container's own socket listens first, so that the kernel finds any clash there. */
static struct reply listen_in_container(struct call *call)
{
	struct listener *known;
	int result;

	held_drop_cancelled(call->container);
	listeners_refresh(call->container, call->sock.local.port);
	known = listeners_find(call->container, call->sock.cookie);
	result = listen_now(call);
	if (result < 0)
		return reply_result(result);
	if (known && listener_is_on(known, &call->sock)) {
		listener_count_queued(known, call->sock.fd);
		return reply_result(listener_listen_again(known));
	}
	if (known)
		listener_drop(known);
	return listen_publish(call, (int)MIN((uint32_t)call->args[1], INT32_MAX));
}

/* Only the backlog may change. After a racing shutdown, listen could open another port. */
static int listen_on_inherited(struct call *call)
{
	struct address now;
	int result = listen_now(call);

	if (result < 0 ||
	    (sock_get_local(call->sock.fd, &now) && now.port == call->sock.local.port))
		return result;
	shutdown(call->sock.fd, SHUT_RDWR);
	return -EINVAL;
}

/* It must be back in its group on the host before a diverter counts that. */
static int listen_on_switched(struct call *call, struct listener *listener)
{
	int result;

	listeners_refresh(call->container, listener->inside.address.port);
	result = listen_now(call);
	if (result < 0)
		return result;
	result = listener_listen_again(listener);
	if (result < 0)
		shutdown(call->sock.fd, SHUT_RDWR);
	return result;
}

static struct reply listen_on_host(struct call *call)
{
	struct listener *known = listeners_find(call->container, call->sock.cookie);
	int result;

	if (known)
		return reply_result(listen_on_switched(call, known));
	/* One that the engine passed in, as with socket activation. */
	if (sock_get_state(call->sock.fd) == TCP_LISTEN)
		return reply_result(listen_on_inherited(call));
	if (!sock_is_dissolved(call->sock.fd))
		return reply_result(-EINVAL);
	result = switch_back(call);
	return result < 0 ? reply_result(result) : listen_in_container(call);
}

struct reply handle_listen(struct call *call)
{
	int result = call_open(call);

	if (result < 0)
		return call_fail(call, result);
	if (install_copies(call) < 0 || !call_is_waiting(call))
		return reply_cancelled();
	if (sock_is_udp(&call->sock))
		return reply_result(-EOPNOTSUPP);
	if (call->sock.side == SIDE_CONTAINER)
		return listen_in_container(call);
	if (call->sock.side == SIDE_HOST)
		return listen_on_host(call);
	if (!call->must_act)
		return reply_continue();
	if (call->sock.side == SIDE_ELSEWHERE)
		return reply_result(listen_now(call));
	/* A UNIX socket keeps the credentials of whoever calls. */
	return hold_for_helper(call, NULL, listen_now, call, NULL);
}
