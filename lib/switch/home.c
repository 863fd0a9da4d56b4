/*
 * The way back: a program may use a socket again once its connection is over, and then needs one of
 * the container's. What the kernel allows next depends on the socket's past, and differs between
 * versions: newer ones refuse to connect what has listened, and the reverse. So we decide nothing,
 * and give the new socket the same past.
 */
#include "switch/home.h"

#include "context.h"
#include "fd.h"
#include "network/network.h"
#include "peers/listener.h"
#include "switch/install.h"
#include "switch/options.h"
#include "switch/records.h"
#include "switch/twin.h"

static void relive_listening(int fresh)
{
	if (listen(fresh, 0) == 0)
		shutdown(fresh, SHUT_RDWR);
}

/* Nothing can listen on port 0, so this is refused at once, within the container. */
static void relive_connecting(const struct sock *old, int fresh)
{
	struct address nobody = { ip_loopback(old->family), 0 };

	sock_connect(fresh, old->family, &nobody);
	if (sock_is_dissolved(old->fd))
		sock_disconnect(fresh);
	if (!sock_get_int(old->fd, SOL_SOCKET, SO_ERROR))
		sock_get_int(fresh, SOL_SOCKET, SO_ERROR);
}

/* Its door has the port. The record stays, for a restart and for copies in other processes. */
static void retire_listener(struct call *call, const struct record *record)
{
	struct listener *listener = listeners_find(call->container, record->cookie);
	struct record *kept;

	if (!listener)
		return;
	listener_drop(listener);
	kept = call_note(call, 0);
	if (kept) {
		*kept = *record;
		kept->flags &= ~(uint32_t)RECORD_LISTENER;
	}
}

static void relive(struct call *call, int fresh)
{
	const struct record *found = records_find(call->container->records, call->sock.cookie);
	struct record record = found ? *found : (struct record){ 0 };

	if (record.flags & RECORD_SWITCHED) {
		retire_listener(call, &record);
		listener_bind_inside(&record, fresh);
		relive_listening(fresh);
		sock_set_int(fresh, SOL_SOCKET, SO_REUSEADDR, !!(record.flags & RECORD_REUSEADDR));
		return;
	}
	options_replay_reuse(call->sock.fd, fresh);
	/* Our own bind to a source address has turned this on. */
	if ((record.flags & RECORD_INSIDE) && call->sock.family == AF_INET6)
		sock_set_int(fresh, IPPROTO_IPV6, IPV6_V6ONLY, !!(record.flags & RECORD_V6ONLY));
	if (record.flags & RECORD_BOUND)
		sock_bind_ip(fresh, call->sock.family, &record.local.ip);

	/* Not before another connect, which it would keep from being switched. */
	if (call->kind == CALL_BIND || call->kind == CALL_LISTEN)
		relive_connecting(&call->sock, fresh);
}

int home_return(struct call *call)
{
	struct b4ns_container *container = call->container;
	auto_fd fresh =
		network_make_socket(container->network, call->sock.family, call->sock.protocol);
	int result;

	if (fresh < 0)
		return -ENOBUFS;
	call_reblock(call);
	options_replay_used(container->context->baselines, &call->sock, fresh);
	relive(call, fresh);
	result = install_socket(call, &fresh, 0);
	call_reblock(call);
	return result > 0 ? -ENOBUFS : result;
}

/* Another socket may have taken the port meanwhile, and then any will do. */
static void relive_datagram(struct call *call, const struct record *record, int fresh,
			    bool dissolves)
{
	int family = call->sock.family;
	struct address name = { ip_any(family), dissolves ? 0 : call->sock.local.port }, peer;

	if (record->flags & RECORD_BOUND)
		name.ip = record->local.ip;
	if (record->local.port && !dissolves)
		name.port = record->local.port;
	if (record->flags & RECORD_SWITCHED) {
		retire_listener(call, record);
		listener_bind_inside(record, fresh);
	} else if ((name.port || !ip_is_any(&name.ip)) && sock_bind(fresh, family, &name) < 0) {
		sock_bind(fresh, family, &(struct address){ name.ip, 0 });
	}
	/* The first connect fixes the source address, for any later one too. */
	if (!dissolves && sock_peer(&call->sock, &peer))
		sock_connect(fresh, family, &peer);
}

static void relay_from_now_on(struct call *call, const struct record *record)
{
	struct binding inside = { record->local, record->flags & RECORD_V6ONLY, true };
	struct listener *listener = listener_new(call->container, &call->sock, &inside, -1, NULL);

	container_log(
		call->container, B4NS_LOG_INFO,
		"port %u/udp is relayed from now on: its socket is used inside the container too",
		record->host.port);
	if (listener)
		listener_open(listener, NULL);
}

int home_return_datagram(struct call *call, bool dissolves)
{
	struct b4ns_container *container = call->container;
	const struct record *found = records_find(container->records, call->sock.cookie);
	struct record record = found ? *found : (struct record){ 0 };
	auto_fd fresh = network_make_socket(container->network, call->sock.family, IPPROTO_UDP);
	auto_fd old = -1;
	int result;

	if (fresh < 0)
		return -ENOBUFS;
	call_reblock(call);
	options_replay_used(container->context->baselines, &call->sock, fresh);
	relive_datagram(call, &record, fresh, dissolves);
	result = install_beside(call, &fresh, &old);
	call_reblock(call);
	if (result != 0)
		return result > 0 ? -ENOBUFS : result;
	call_note(call, RECORD_SEARCH);
	twins_add(container->twins, &call->sock, &old,
		  !(record.flags & RECORD_SWITCHED) && !dissolves && sock_is_dissolved(old));
	if (record.flags & RECORD_SWITCHED)
		relay_from_now_on(call, &record);
	return install_copies(call);
}
