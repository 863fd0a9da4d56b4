/* A switched socket as the embedder sees it, in events and listings. */
#include "switch/describe.h"

#include "model/container.h"
#include "model/event.h"
#include "ports/queue.h"
#include "switch/names.h"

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

void event_switched(struct b4ns_container *container, const struct sock *sock,
		    enum b4ns_counter counter)
{
	const struct b4ns_context *context = container->context;
	bool listener = counter == B4NS_COUNTER_LISTENERS;
	struct b4ns_socket socket;

	container->counters[counter]++;
	if (!context->event_handler && !context_logs(context, B4NS_LOG_DEBUG))
		return;
	socket_describe(container, sock, &socket);
	container_log(
		container, B4NS_LOG_DEBUG, "switched %s %s, from %s on the host",
		listener ? "a listener on" : "a connection to",
		address_format(
			&socket.names[listener ? B4NS_NAME_VIRTUAL_LOCAL : B4NS_NAME_VIRTUAL_PEER])
			.text,
		address_format(&socket.names[B4NS_NAME_REAL_LOCAL]).text);
	event_report_switch(container, &socket);
}
