/*
 * The server's side of a connection between nodes; dial.c explains the whole. Two host ports serve
 * all containers. Nothing passes from them to a container unless a holder of the key asks, and the
 * caller's SYN has reached that container's listener through the overlay.
 */
#include "overlay/serve.h"

#include "model/config.h"
#include "network/network.h"
#include "ports/listener.h"
#include "ports/queue.h"
#include "sys/diag.h"
#include "sys/fd.h"
#include "sys/kernel.h"
#include "sys/loop.h"

enum {
	MAX_CALLERS = 1024,
	CALLER_US = 2 * G_USEC_PER_SEC,
	ANSWER_PATIENCE_US = 5 * 1000, /* the caller can still take the ordinary way */
	DELIVERY_PATIENCE_US = 100 * 1000,
	RETRY_US = 100 * 1000,
	COMPLAIN_AFTER_TRIES = 20, /* the supervisor before us may be on its way out */
};

struct host_listener {
	struct overlay *overlay;
	int family, fd;
	struct watch *watch;
	struct timer *retry;
	unsigned int tries;
};

struct overlay {
	struct b4ns_context *context;
	pthread_mutex_t lock; /* for the next two */
	struct overlay_key key;
	GHashTable *servers; /* a set of struct server */

	/* Only for the main thread, which is also the one that frees containers. */
	struct host_listener ports[PORTS];
	GQueue callers;
	bool has_complained;
};

/* Two networks may have the same address, so a container is part of the key. */
struct server {
	struct address address;
	struct b4ns_container *container;
};

/* A connection from another node, until it is confirmed. */
struct node_caller {
	struct overlay *overlay;
	int family, fd;
	struct watch *watch;
	struct timer *timer;
	struct exchange exchange;
	struct b4ns_container *container; /* that we have answered for; only to compare */
	GList link;
};

static gboolean same_server(const void *a, const void *b)
{
	const struct server *first = a, *second = b;

	/* Without a container, it stands for any. */
	return address_equal(&first->address, &second->address) &&
	       (!first->container || !second->container || first->container == second->container);
}

struct overlay *overlay_new(struct b4ns_context *context)
{
	struct overlay *overlay = g_new(struct overlay, 1);

	*overlay = (struct overlay){ context, MUTEX_INIT };
	overlay->ports[PORT_FOR_IPV6] = (struct host_listener){ overlay, AF_INET6, -1 };
	overlay->ports[PORT_FOR_IPV4] = (struct host_listener){ overlay, AF_INET, -1 };
	overlay->servers = g_hash_table_new_full(address_key_hash, same_server, g_free, NULL);
	return overlay;
}

void overlay_free(struct overlay *overlay)
{
	overlay_set_key(overlay, NULL);
	g_hash_table_unref(overlay->servers);
	g_free(overlay);
}

static const struct listener *find_listener(const GPtrArray *group, const struct address *address)
{
	for (guint i = 0; group && i < group->len; i++) {
		const struct listener *listener = group->pdata[i];

		if (binding_takes(&listener->inside, address) && queue_is_open(listener))
			return listener;
	}
	return NULL;
}

void overlay_advertise(struct b4ns_container *container, uint16_t port)
{
	struct overlay *overlay = container->context->overlay;

	for (int i = 0; i < 2; i++) {
		struct server server = {
			{ network_own_address(container->network, i ? AF_INET6 : AF_INET), port },
			container
		};
		bool is_open = find_listener(listeners_on(container, port), &server.address);
		WITH_LOCK(&overlay->lock);

		if (is_open && ip_is_routable(&server.address.ip))
			g_hash_table_add(overlay->servers, g_memdup2(&server, sizeof(server)));
		else
			g_hash_table_remove(overlay->servers, &server);
	}
}

static gboolean is_of_container(void *server, G_GNUC_UNUSED void *value, void *container)
{
	return ((struct server *)server)->container == container;
}

void overlay_forget_container(struct b4ns_container *container)
{
	struct overlay *overlay = container->context->overlay;
	WITH_LOCK(&overlay->lock);

	g_hash_table_foreach_remove(overlay->servers, is_of_container, container);
}

static struct b4ns_container *find_container(struct overlay *overlay, const struct server *key)
{
	WITH_LOCK(&overlay->lock);
	const struct server *server = g_hash_table_lookup(overlay->servers, key);

	return server ? server->container : NULL;
}

/* The container's own thread may be stuck, and the other containers must not wait for that. */
static struct b4ns_container *enter(const struct node_caller *caller, gint64 patience,
				    pthread_mutex_t **lock)
{
	const struct request *request = &caller->exchange.request;
	struct server key = { { request->server, ntohs(request->server_port) }, caller->container };
	struct b4ns_container *container = find_container(caller->overlay, &key);
	gint64 until = g_get_real_time() + patience;
	struct timespec deadline = { until / G_USEC_PER_SEC, until % G_USEC_PER_SEC * 1000 };

	if (!container || pthread_mutex_timedlock(&container->lock, &deadline) != 0)
		return NULL;
	*lock = &container->lock;
	return container->has_ended ? NULL : container;
}

static bool answer(struct node_caller *caller)
{
	const struct request *request = &caller->exchange.request;
	struct address server = { request->server, ntohs(request->server_port) };
	struct address handshake = { request->caller, ntohs(request->handshake_port) };
	auto_unlock lock = NULL;
	struct b4ns_container *container = enter(caller, ANSWER_PATIENCE_US, &lock);
	const struct listener *listener =
		container ? find_listener(listeners_refresh(container, server.port), &server) :
			    NULL;

	if (!listener || !config_choice(container->config, CHOICE_PEERS) ||
	    !diag_find(network_get_diag(container->network), &server, &handshake))
		return false;
	caller->exchange.answer.is_accepted = listener->family == caller->family;
	if (caller->exchange.answer.is_accepted)
		caller->container = container;
	return true;
}

static void deliver(struct node_caller *caller)
{
	const struct request *request = &caller->exchange.request;
	auto_unlock lock = NULL;
	struct b4ns_container *container = enter(caller, DELIVERY_PATIENCE_US, &lock);

	if (!container)
		return;
	/* Or Nagle's algorithm would hold the caller's first write until our delayed ACK. */
	sock_set_int(caller->fd, IPPROTO_TCP, TCP_QUICKACK, 1);
	g_clear_pointer(&caller->watch, watch_free);
	queue_add(container->queue,
		  &(struct arrival){ fd_steal(&caller->fd),
				     { request->caller, ntohs(request->caller_port) },
				     { request->server, ntohs(request->server_port) } });
}

static void end_caller(void *data)
{
	struct node_caller *caller = data;

	g_queue_unlink(&caller->overlay->callers, &caller->link);
	watch_free(caller->watch);
	timer_cancel(&caller->timer);
	if (caller->fd >= 0)
		sock_disconnect(caller->fd);
	fd_clear(&caller->fd);
	g_free(caller);
}

static void complain_of_key(struct overlay *overlay, int fd)
{
	struct address node;

	if (overlay->has_complained || !sock_get_peer(fd, &node))
		return;
	overlay->has_complained = true;
	context_log(overlay->context, B4NS_LOG_WARNING, "%s has called without our multinode key",
		    ip_format(&node.ip).text);
}

/* Returns whether another message is to come. */
static bool hear(struct node_caller *caller)
{
	const struct overlay_key *key = &caller->overlay->key;
	int result = exchange_receive(caller->fd, key, &caller->exchange,
				      caller->container ? MESSAGE_CONFIRMATION : MESSAGE_REQUEST);

	if (result == -EKEYREJECTED)
		complain_of_key(caller->overlay, caller->fd);
	if (result < 0)
		return result == -EAGAIN;
	if (!caller->container)
		return answer(caller) &&
		       exchange_send(caller->fd, key, &caller->exchange, MESSAGE_ANSWER);
	deliver(caller);
	return false;
}

static void on_message(void *caller, G_GNUC_UNUSED uint32_t events)
{
	if (!hear(caller))
		end_caller(caller);
}

/* Strangers must not push out a caller that has been answered, since it relies on us. */
static bool make_room(struct overlay *overlay)
{
	if (overlay->callers.length < MAX_CALLERS)
		return true;
	for (GList *item = overlay->callers.head; item; item = item->next) {
		if (!((struct node_caller *)item->data)->container) {
			end_caller(item->data);
			return true;
		}
	}
	return false;
}

static void on_connection(void *data, G_GNUC_UNUSED uint32_t events)
{
	struct host_listener *port = data;
	struct overlay *overlay = port->overlay;
	struct loop *loop = overlay->context->loop;
	auto_fd fd = accept4(port->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
	struct node_caller *caller;

	if (fd < 0 && errno != EAGAIN && errno != ECONNABORTED)
		watch_rest(port->watch, RETRY_US);
	if (fd < 0 || !make_room(overlay))
		return;
	caller = g_new(struct node_caller, 1);
	*caller = (struct node_caller){ overlay, port->family, fd_steal(&fd), .link.data = caller };
	g_queue_push_tail_link(&overlay->callers, &caller->link);
	if (hear(caller))
		caller->watch =
			watch_new(loop, WATCH_EVENTS, caller->fd, EPOLLIN, on_message, caller);
	if (caller->watch)
		timer_start(loop, &caller->timer, g_get_monotonic_time() + CALLER_US, end_caller,
			    caller);
	else
		end_caller(caller);
}

static int open_port(int family, uint16_t number)
{
	auto_fd fd = sock_make(family, IPPROTO_TCP);
	int result;

	if (fd < 0)
		return fd;
	sock_set_int(fd, IPPROTO_IPV6, IPV6_V6ONLY, 0);
	sock_set_int(fd, SOL_SOCKET, SO_REUSEADDR, 1);
	sock_set_int(fd, IPPROTO_TCP, TCP_DEFER_ACCEPT, 1);
	result = sock_bind(fd, family, &(struct address){ ip_any(family), number });
	if (result == 0)
		result = or_errno(listen(fd, SOMAXCONN));
	return result < 0 ? result : fd_steal(&fd);
}

static void start_listening(void *data)
{
	struct host_listener *port = data;
	struct overlay *overlay = port->overlay;
	struct loop *loop = overlay->context->loop;
	uint16_t number = (uint16_t)(overlay->key.port + (port - overlay->ports));
	auto_fd fd = open_port(port->family, number);

	if (fd >= 0)
		port->watch = watch_new(loop, WATCH_EVENTS, fd, EPOLLIN, on_connection, port);
	if (port->watch)
		port->fd = fd_steal(&fd);
	if (port->watch || fd == -EAFNOSUPPORT)
		return;
	if (++port->tries == COMPLAIN_AFTER_TRIES)
		context_log(overlay->context, B4NS_LOG_WARNING,
			    "cannot listen for other nodes on port %u, so they use the overlay: %s",
			    number, g_strerror(fd < 0 ? -fd : errno));
	timer_start(loop, &port->retry, g_get_monotonic_time() + RETRY_US, start_listening, port);
}

void overlay_set_key(struct overlay *overlay, const struct overlay_key *key)
{
	WITH_LOCK(&overlay->lock);

	while (overlay->callers.head)
		end_caller(overlay->callers.head->data);
	overlay->key = key ? *key : (struct overlay_key){ 0 };
	overlay->has_complained = false;
	for (struct host_listener *port = overlay->ports; port < overlay->ports + PORTS; port++) {
		g_clear_pointer(&port->watch, watch_free);
		timer_cancel(&port->retry);
		fd_clear(&port->fd);
		port->tries = 0;
		/* From the loop, so that a context which only tries its settings takes no port. */
		if (key)
			timer_start(overlay->context->loop, &port->retry, g_get_monotonic_time(),
				    start_listening, port);
	}
}

bool overlay_get_key(struct overlay *overlay, struct overlay_key *key)
{
	WITH_LOCK(&overlay->lock);

	*key = overlay->key;
	return key->port != 0;
}
