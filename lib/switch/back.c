/*
 * The way back: a program may use a socket again once its connection is over, and then needs one of
 * the container's. What the kernel allows next depends on the socket's past, and differs between
 * versions: newer ones refuse to connect what has listened, and the reverse. So we decide nothing,
 * and give the new socket the same past.
 */
#include "switch/back.h"

#include "network/network.h"
#include "ports/listener.h"
#include "sockets/options.h"
#include "sockets/records.h"
#include "switch/install.h"
#include "sys/fd.h"

static void relive_listening(int fresh)
{
	if (listen(fresh, 0) == 0)
		shutdown(fresh, SHUT_RDWR);
}

/* Nothing can listen on port 0, so this is refused at once, within the container. */
static void relive_connecting(const struct sock *old, int fresh)
{
	struct address nobody = { 0 };

	sock_get_local(fresh, &nobody);
	nobody = (struct address){ ip_loopback(ip_family(&nobody.ip)), 0 };
	sock_connect(fresh, old->family, &nobody);
	if (sock_is_dissolved(old->fd))
		sock_disconnect(fresh);
	if (!sock_get_int(old->fd, SOL_SOCKET, SO_ERROR))
		sock_get_int(fresh, SOL_SOCKET, SO_ERROR);
}

/* Its inner listener has the port. The record stays, for a restart and for copies in other
 * processes. */
void switch_back_retire_listener(struct call *call, const struct record *record)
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
		switch_back_retire_listener(call, &record);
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

int switch_back_make_socket(struct call *call)
{
	struct label label;

	/* The caller's label, since a socket that the embedder supplied has the embedder's. */
	if (task_read_label(call->task, call->sock.fd, &label) < 0)
		return -EACCES;
	return network_make_labelled(call->container->network, &label, call->sock.family,
				     call->sock.protocol);
}

int switch_back(struct call *call)
{
	struct b4ns_container *container = call->container;
	auto_fd fresh = switch_back_make_socket(call);
	int result;

	if (fresh < 0)
		return -ENOBUFS;
	call_reblock(call);
	options_replay_used(container->context->baselines, &call->sock, fresh);
	relive(call, fresh);
	result = install_socket(call, &fresh, 0);
	return result > 0 ? -ENOBUFS : result;
}
