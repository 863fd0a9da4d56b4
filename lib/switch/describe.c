/* A switched socket as the embedder sees it, in events and listings. */
#include "switch/describe.h"

#include "model/container.h"
#include "model/event.h"
#include "ports/queue.h"
#include "sockets/records.h"
#include "sockets/search.h"
#include "switch/names.h"
#include "traffic/traffic.h"

/* It is in the container, and its clients are on the host. */
static bool describe_listener(struct b4ns_container *container, struct b4ns_socket *socket)
{
	const struct listener *listener = listeners_find(container, socket->cookie);

	if (!listener || !queue_switches_clients(listener))
		return false;
	socket->kind = B4NS_SOCKET_LISTENER;
	socket->names[B4NS_NAME_VIRTUAL_LOCAL] = listener->inside.address;
	socket->names[B4NS_NAME_REAL_LOCAL] = listener->host.address;
	return true;
}

bool socket_describe(struct b4ns_container *container, const struct sock *sock,
		     struct b4ns_socket *socket)
{
	struct address *names = socket->names;
	bool *has = socket->has;
	struct sock now = *sock; /* it may have been connected since it was taken */

	*socket = (struct b4ns_socket){ .cookie = sock->cookie,
					.fd = sock->fd,
					.protocol = sock->protocol };
	has[B4NS_NAME_REAL_LOCAL] = sock_get_local(sock->fd, &names[B4NS_NAME_REAL_LOCAL]);
	now.local = names[B4NS_NAME_REAL_LOCAL];
	has[B4NS_NAME_REAL_PEER] = sock_peer(sock, &names[B4NS_NAME_REAL_PEER]);
	has[B4NS_NAME_VIRTUAL_PEER] = names_peer(container, sock, &names[B4NS_NAME_VIRTUAL_PEER]);
	if (!has[B4NS_NAME_VIRTUAL_PEER]) {
		has[B4NS_NAME_VIRTUAL_PEER] = has[B4NS_NAME_REAL_PEER];
		names[B4NS_NAME_VIRTUAL_PEER] = names[B4NS_NAME_REAL_PEER];
	}
	has[B4NS_NAME_VIRTUAL_LOCAL] =
		names_local(container, &now, &names[B4NS_NAME_VIRTUAL_LOCAL], &socket->kind) ||
		describe_listener(container, socket);
	return has[B4NS_NAME_VIRTUAL_LOCAL];
}

static void report(const struct call *call, bool listener)
{
	struct b4ns_container *container = call->container;
	const struct b4ns_context *context = container->context;
	struct b4ns_socket socket;

	if (!context->event_handler && !context_logs(context, B4NS_LOG_DEBUG))
		return;
	socket_describe(container, &call->sock, &socket);
	container_log(
		container, B4NS_LOG_DEBUG, "switched %s %s, from %s on the host",
		listener ? "a listener on" : "a connection to",
		address_format(
			&socket.names[listener ? B4NS_NAME_VIRTUAL_LOCAL : B4NS_NAME_VIRTUAL_PEER])
			.text,
		address_format(&socket.names[B4NS_NAME_REAL_LOCAL]).text);
	event_report_switch(container, &socket);
}

void event_listening(const struct call *call)
{
	call->container->counters[B4NS_COUNTER_LISTENERS]++;
	/* The kernel counts no bytes of UDP. */
	call->container->counters[B4NS_COUNTER_UNCOUNTED] += sock_is_udp(&call->sock);
	report(call, true);
}

void event_connected(const struct call *call, const struct b4ns_verdict *verdict)
{
	struct b4ns_container *container = call->container;
	const struct record *record = records_find(container->records, call->sock.cookie);
	struct tuple names = { 0 };
	struct address real;

	if (verdict)
		names = (struct tuple){ verdict->destination, { verdict->source } };
	if (record && (record->flags & RECORD_PEER))
		names = (struct tuple){ record->peer, record->local };
	/* The kernel reports on TCP alone, and a relay counts for itself. */
	if (call->sock.side == SIDE_HOST && call->sock.protocol == IPPROTO_TCP)
		traffic_add(container, call->sock.cookie, &names);
	else
		container->counters[B4NS_COUNTER_UNCOUNTED] += call->sock.side != SIDE_CONTAINER;
	if (container->context->connection_handler && !names.local.port &&
	    sock_get_local(call->sock.fd, &real))
		names.local.port = real.port;
	event_connection(container, &(struct b4ns_connection){
					    B4NS_OUTCOME_SWITCHED, NULL, call->sock.protocol,
					    names.local, names.peer, false, call->task->tid });
	report(call, false);
}

struct resuming {
	struct b4ns_container *container;
	struct resumed_traffic found;
};

static bool resume_connection(pid_t pid, int number, G_GNUC_UNUSED uint64_t inode, void *data)
{
	struct resuming *resuming = data;
	g_auto(sock_t) sock = SOCK_INIT;
	struct b4ns_socket socket;

	if (sock_adopt(&sock, resuming->container, process_take_fd(pid, number)) == 0 &&
	    sock.side == SIDE_HOST && sock.protocol == IPPROTO_TCP &&
	    socket_describe(resuming->container, &sock, &socket) &&
	    socket.has[B4NS_NAME_VIRTUAL_PEER])
		traffic_add_resumed(resuming->container, sock.fd,
				    &(struct tuple){ socket.names[B4NS_NAME_VIRTUAL_PEER],
						     socket.names[B4NS_NAME_VIRTUAL_LOCAL] },
				    &resuming->found);
	return true;
}

void connections_resume(struct b4ns_container *container)
{
	struct resuming resuming = { container };

	if (container->counters[B4NS_COUNTER_OPEN])
		sockets_foreach(container, 0, &(size_t){ MAX_SCANNED }, resume_connection,
				&resuming);
	traffic_resume(container, &resuming.found);
}
