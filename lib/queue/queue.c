/*
 * Switching at accept. The listener stays in the container, so whoever calls it the ordinary way
 * loses nothing. For a connection that has reached us on the host, we put a placeholder into the
 * listener's queue: an empty connection of our own. That wakes the program as any client would, and
 * when it accepts the placeholder, it is given the host socket instead.
 *
 * This needs every accept to be trapped, which the setting accept-traps declares.
 */
#include "queue/queue.h"

#include "model/config.h"
#include "network/network.h"
#include "ports/publish.h"
#include "sockets/options.h"
#include "sockets/records.h"
#include "sockets/seal.h"
#include "switch/names.h"
#include "sys/fd.h"
#include "sys/kernel.h"
#include "sys/loop.h"

enum { MAX_IDLE = 8, USUAL_WAIT_US = 2000 };

struct waiting {
	struct address source; /* of the placeholder; with the port below, the key */
	uint16_t server_port;
	struct queue *queue;
	int placeholder;
	struct watch *watch;
	struct timer *timer;
	struct arrival arrival;
};

struct queue {
	struct b4ns_container *container;
	GHashTable *waiting; /* a set */
	/* Used placeholders, by IPv6. A new one takes a helper process. */
	int idle[2][MAX_IDLE];
	size_t idle_count[2];
	bool has_deferring_listener, has_complained;
};

static gboolean same_placeholder(const void *a, const void *b)
{
	const struct waiting *first = a, *second = b;

	return address_equal(&first->source, &second->source) &&
	       first->server_port == second->server_port;
}

static void reset(int *fd)
{
	if (*fd >= 0)
		sock_disconnect(*fd);
	fd_clear(fd);
}

static void waiting_free(void *data)
{
	struct waiting *waiting = data;
	struct queue *queue = waiting->queue;
	bool ipv6 = ip_family(&waiting->arrival.dialled.ip) == AF_INET6;

	watch_free(waiting->watch);
	timer_cancel(&waiting->timer);
	reset(&waiting->arrival.fd);
	if (waiting->placeholder >= 0 && sock_disconnect(waiting->placeholder) == 0 &&
	    queue->idle_count[ipv6] < MAX_IDLE)
		queue->idle[ipv6][queue->idle_count[ipv6]++] = fd_steal(&waiting->placeholder);
	fd_clear(&waiting->placeholder);
	g_free(waiting);
}

struct queue *queue_new(struct b4ns_container *container)
{
	struct queue *queue = g_new(struct queue, 1);

	*queue =
		(struct queue){ container, g_hash_table_new_full(address_key_hash, same_placeholder,
								 waiting_free, NULL) };
	return queue;
}

void queue_free(struct queue *queue)
{
	g_hash_table_unref(queue->waiting);
	for (size_t kind = 0; kind < G_N_ELEMENTS(queue->idle); kind++)
		while (queue->idle_count[kind])
			close(queue->idle[kind][--queue->idle_count[kind]]);
	g_free(queue);
}

static bool has_queue(const struct listener *listener)
{
	const struct record *record = records_find(listener->container->records, listener->cookie);

	return record && (record->flags & RECORD_QUEUED);
}

bool queue_is_open(const struct listener *listener)
{
	struct b4ns_container *container = listener->container;

	return listener->listening && has_queue(listener) &&
	       config_choice(container->config, CHOICE_SWITCHING) &&
	       network_is_connected(container->network) && !network_is_filtered(container->network);
}

static void on_placeholder(void *data, uint32_t events);

/*
 * A listener with TCP_DEFER_ACCEPT waits for data or an end, so the placeholder ends. It is
 * reset if the listener is closed. While the backlog is full, the kernel repeats its SYN.
 */
static bool follow(struct waiting *waiting)
{
	int state = sock_get_state(waiting->placeholder);

	g_clear_pointer(&waiting->watch, watch_free);
	if (state == TCP_SYN_SENT ||
	    (state == TCP_ESTABLISHED && shutdown(waiting->placeholder, SHUT_WR) == 0))
		waiting->watch = watch_new(
			waiting->queue->container->loop, WATCH_EVENTS, waiting->placeholder,
			state == TCP_SYN_SENT ? EPOLLOUT : EPOLLIN, on_placeholder, waiting);
	return waiting->watch;
}

static void on_placeholder(void *data, G_GNUC_UNUSED uint32_t events)
{
	struct waiting *waiting = data;

	if (!follow(waiting))
		g_hash_table_remove(waiting->queue->waiting, waiting);
}

static void on_still_waiting(void *waiting)
{
	on_placeholder(waiting, 0);
}

static bool connect_placeholder(struct queue *queue, struct waiting *waiting)
{
	const struct address *server = &waiting->arrival.dialled;
	int family = ip_family(&server->ip), ipv6 = family == AF_INET6;

	waiting->placeholder =
		queue->idle_count[ipv6] ?
			queue->idle[ipv6][--queue->idle_count[ipv6]] :
			network_make_socket(queue->container->network, family, IPPROTO_TCP);
	sock_get_int(waiting->placeholder, SOL_SOCKET, SO_ERROR);
	return sock_connect(waiting->placeholder, family, server) == -EINPROGRESS &&
	       sock_get_local(waiting->placeholder, &waiting->source);
}

void queue_add(struct queue *queue, struct arrival *arrival)
{
	struct waiting *waiting = g_new(struct waiting, 1);

	*waiting = (struct waiting){ .server_port = arrival->dialled.port,
				     .queue = queue,
				     .placeholder = -1,
				     .arrival = *arrival };
	arrival->fd = -1;
	if (g_hash_table_size(queue->waiting) >= MAX_QUEUED ||
	    !connect_placeholder(queue, waiting)) {
		waiting_free(waiting);
		return;
	}
	g_hash_table_add(queue->waiting, waiting);
	/* Most are accepted so soon that they need not be followed. */
	if (queue->has_deferring_listener)
		on_still_waiting(waiting);
	else
		timer_start(queue->container->loop, &waiting->timer,
			    g_get_monotonic_time() + USUAL_WAIT_US, on_still_waiting, waiting);
}

/* The client has not passed the engine's firewall, so we judge it by those rules. */
static bool is_admitted(struct queue *queue, int client, const struct address *host,
			const struct address *dialled)
{
	struct tuple flow = { .local = *dialled };

	if (sock_get_peer(client, &flow.peer) &&
	    network_admits(queue->container->network, &flow, host->port))
		return true;
	container_log(queue->container, queue->has_complained ? B4NS_LOG_DEBUG : B4NS_LOG_INFO,
		      "refused %s on port %u: the engine's firewall may not let it in",
		      ip_format(&flow.peer.ip).text, host->port);
	queue->has_complained = true;
	queue->container->counters[B4NS_COUNTER_REFUSED]++;
	return false;
}

bool queue_take_client(const struct listener *listener, int *client, const struct address *host,
		       const struct address *name)
{
	struct b4ns_container *container = listener->container;
	struct arrival arrival = { -1, *name };

	if (!config_choice(container->config, CHOICE_ACCEPT_TRAPS))
		return false;
	arrival.dialled =
		publish_arrival(container, listener->inside.address.port, ip_family(&name->ip));
	if (!is_admitted(container->queue, *client, host, &arrival.dialled)) {
		reset(client);
		return true;
	}
	if (!queue_is_open(listener) || ip_is_loopback(&arrival.dialled.ip) ||
	    !binding_takes(&listener->inside, &arrival.dialled))
		return false;
	arrival.fd = fd_steal(client);
	queue_add(container->queue, &arrival);
	return true;
}

/* An accepted socket inherits its listener's options. Those that are only for listeners fail. */
static bool prepare(struct b4ns_container *container, const struct sock *listener,
		    const struct arrival *arrival)
{
	struct sock model = { listener->fd,   sock_get_int(listener->fd, SOL_SOCKET, SO_DOMAIN),
			      SOCK_STREAM,    IPPROTO_TCP,
			      SIDE_CONTAINER, listener->cookie };
	struct address real;
	int sealed;

	if (!sock_get_peer(arrival->fd, &real))
		return false;
	options_replay(container, &model, arrival->fd, NULL);
	sealed = seal_connection(container->context->seal, arrival->fd, IPPROTO_TCP, &real);
	if (sealed < 0)
		return false;
	container->state->has_unsealed |= !sealed;
	container->state->has_switched = true;
	names_remember(container, arrival->fd, &arrival->caller, &arrival->dialled);
	return true;
}

bool queue_exchange(struct queue *queue, const struct sock *listener, const struct address *peer,
		    struct arrival *arrival)
{
	const struct record *record = records_find(queue->container->records, listener->cookie);
	struct waiting key = { *peer, record ? record->local.port : 0 };
	struct waiting *waiting = g_hash_table_lookup(queue->waiting, &key);
	bool found = waiting && prepare(queue->container, listener, &waiting->arrival);

	if (found && !waiting->timer && sock_get_int(listener->fd, IPPROTO_TCP, TCP_DEFER_ACCEPT))
		queue->has_deferring_listener = true;
	if (found) {
		*arrival = waiting->arrival;
		waiting->arrival.fd = -1;
	}
	if (waiting)
		g_hash_table_remove(queue->waiting, waiting);
	return found;
}
