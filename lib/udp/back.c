/* Gives a program a UDP socket of the container's again, with the host socket's port and peer. */
#include "udp/back.h"

#include "ports/listener.h"
#include "sockets/options.h"
#include "sockets/records.h"
#include "switch/back.h"
#include "switch/install.h"
#include "sys/fd.h"
#include "udp/proxy.h"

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
		switch_back_retire_listener(call, record);
		listener_bind_inside(record, fresh);
	} else if ((name.port || !ip_is_any(&name.ip)) && sock_bind(fresh, family, &name) < 0) {
		sock_bind(fresh, family, &(struct address){ name.ip, 0 });
	}
	if (!(record->flags & RECORD_SWITCHED))
		options_replay_reuse(call->sock.fd, fresh);
	if (record->flags & RECORD_REUSEADDR)
		sock_set_int(fresh, SOL_SOCKET, SO_REUSEADDR, 1);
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

int switch_back_datagram(struct call *call, bool dissolves)
{
	struct b4ns_container *container = call->container;
	const struct record *found = records_find(container->records, call->sock.cookie);
	struct record record = found ? *found : (struct record){ 0 };
	auto_fd fresh = switch_back_make_socket(call);
	auto_fd old = -1;
	int result;

	if (fresh < 0)
		return -ENOBUFS;
	call_reblock(call);
	options_replay_used(container->context->baselines, &call->sock, fresh);
	relive_datagram(call, &record, fresh, dissolves);
	result = install_beside(call, &fresh, &old);
	if (result != 0)
		return result > 0 ? -ENOBUFS : result;
	call_note(call, RECORD_SEARCH);
	proxies_add(container->proxies, &call->sock, &old,
		    !(record.flags & RECORD_SWITCHED) && !dissolves && sock_is_dissolved(old));
	if (record.flags & RECORD_SWITCHED)
		relay_from_now_on(call, &record);
	return install_copies(call);
}
