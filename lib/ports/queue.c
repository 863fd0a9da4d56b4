/*
 * Switching at accept. The listener stays in the container, so the kernel serves the callers that
 * are inside or on the bridge. For a client that has reached us on the host, we put a placeholder
 * into the listener's queue: a connection of our own, which wakes the program as any client would.
 * When the program accepts it, it is given the host socket instead.
 *
 *   without ----dial----> with a placeholder ----trapped accept----> the program has the client
 *      |                        |
 *      |                        `--an accept that we did not see, or a socket--> relay
 *      |                           that the program cannot be given
 *      `----an accept that is being held, or one that leaves the placeholder----> the program ...
 *           in the queue for the next client
 *
 * A placeholder costs a handshake, so one serves a whole burst. The others are dialled only when
 * the server falls behind, because each wakes another of its workers. Where several listeners share
 * a port, every client gets its own, so that the kernel chooses among them.
 */
#include "ports/queue.h"

#include "model/config.h"
#include "model/event.h"
#include "network/network.h"
#include "notify/held.h"
#include "ports/clients.h"
#include "ports/dial.h"
#include "ports/outside.h"
#include "ports/relay.h"
#include "sockets/options.h"
#include "sockets/records.h"
#include "sockets/seal.h"
#include "sys/diag.h"
#include "sys/fd.h"
#include "sys/kernel.h"
#include "sys/label.h"
#include "sys/loop.h"
#include "sys/rescue.h"

enum { MAX_IDLE = 32, PROMPT_US = 1000, SLOWEST_CHECK_US = 500 * 1000 };

struct placeholder {
	struct address source; /* with target.port, the key */
	struct address target;
	int fd;
	bool shows_client; /* its source is the client's address, so it can serve no other */
	bool has_urgent_byte;
	guint stops; /* listeners->stops when it was dialled */
	gint64 since, next_check;
	struct waiting *waiting;
};

struct waiting {
	struct arrival arrival;
	guint64 number;
	struct placeholder *placeholder;
	GList link;
};

/* The clients of one container port, oldest first. It exists while there are any. */
struct line {
	struct queue *queue;
	uint16_t port;
	GQueue with, without; /* a placeholder */
	gint64 last_added, last_taken;
	bool owes_wakeup; /* a placeholder was left for the next client, and woke nobody for it */
	bool has_dead;	  /* one that we have reset is still in the listener's queue */
	struct timer *timer;
};

struct queue {
	struct b4ns_container *container;
	GHashTable *lines;	  /* by port */
	GHashTable *placeholders; /* a set */
	guint64 arrivals;
	/* The sockets of used placeholders, by IPv6. A new one takes a helper process. */
	int idle[2][MAX_IDLE];
	size_t idle_count[2];
	/* The one that was accepted last, and its other end, until queue_tidy(). */
	struct placeholder used;
	int accepted;
};

static gboolean same_placeholder(const void *a, const void *b)
{
	const struct placeholder *first = a, *second = b;

	return address_equal(&first->source, &second->source) &&
	       first->target.port == second->target.port;
}

static struct line *find_line(const struct queue *queue, uint16_t port)
{
	return g_hash_table_lookup(queue->lines, GUINT_TO_POINTER(port));
}

static struct placeholder *find_placeholder(const struct queue *queue, uint16_t port,
					    const struct address *source)
{
	return g_hash_table_lookup(queue->placeholders,
				   &(struct placeholder){ *source, .target.port = port });
}

static void hang_up(struct queue *queue, struct placeholder *placeholder)
{
	bool ipv6 = ip_family(&placeholder->target.ip) == AF_INET6;

	if (placeholder->fd >= 0 && sock_disconnect(placeholder->fd) == 0 &&
	    !placeholder->shows_client && queue->idle_count[ipv6] < MAX_IDLE)
		queue->idle[ipv6][queue->idle_count[ipv6]++] = fd_steal(&placeholder->fd);
	fd_clear(&placeholder->fd);
}

static void drop_placeholder(struct line *line, struct waiting *waiting)
{
	struct queue *queue = line->queue;
	g_autofree struct placeholder *placeholder = g_steal_pointer(&waiting->placeholder);

	if (find_placeholder(queue, line->port, &placeholder->source) == placeholder)
		g_hash_table_remove(queue->placeholders, placeholder);
	g_queue_unlink(&line->with, &waiting->link);
	g_queue_push_head_link(&line->without, &waiting->link);
	hang_up(queue, placeholder);
	relays_count_fds(queue->container->relays, -1);
}

static struct arrival take_out(struct line *line, struct waiting *waiting)
{
	struct arrival arrival = waiting->arrival;

	if (waiting->placeholder)
		drop_placeholder(line, waiting);
	g_queue_unlink(&line->without, &waiting->link);
	g_free(waiting);
	relays_count_fds(line->queue->container->relays, -1);
	return arrival;
}

static void reset(int fd)
{
	sock_disconnect(fd);
	close(fd);
}

/* The clients are only closed, since they may have been saved for the next supervisor. */
static void line_free(void *data)
{
	struct line *line = data;

	while (line->with.head)
		drop_placeholder(line, line->with.head->data);
	while (line->without.head)
		close(take_out(line, line->without.head->data).fd);
	timer_cancel(&line->timer);
	g_free(line);
}

struct queue *queue_new(struct b4ns_container *container)
{
	struct queue *queue = g_new(struct queue, 1);

	*queue = (struct queue){ container, g_hash_table_new_full(NULL, NULL, NULL, line_free),
				 g_hash_table_new(address_key_hash, same_placeholder),
				 .used.fd = -1, .accepted = -1 };
	return queue;
}

void queue_free(struct queue *queue)
{
	g_hash_table_unref(queue->lines);
	g_hash_table_unref(queue->placeholders);
	for (size_t kind = 0; kind < G_N_ELEMENTS(queue->idle); kind++)
		while (queue->idle_count[kind])
			close(queue->idle[kind][--queue->idle_count[kind]]);
	g_free(queue);
}

enum b4ns_reason queue_why_relayed(const struct listener *listener)
{
	struct b4ns_container *container = listener->container;

	if (!config_choice(container->config, CHOICE_SWITCHING))
		return B4NS_REASON_IGNORED;
	if (container->state->stays_slow)
		return B4NS_REASON_NO_ACCESS;
	if (network_is_limited(container->network))
		return B4NS_REASON_TRAFFIC_CONTROL;
	if (!listener->reason && (listener->switched || publish_lacks_accept_trap(container)))
		return B4NS_REASON_PUBLISHED_LATE;
	return listener->reason;
}

bool queue_switches_clients(const struct listener *listener)
{
	return listener->is_published && !listener->inside.udp && !queue_why_relayed(listener);
}

bool queue_is_open(const struct listener *listener)
{
	struct b4ns_container *container = listener->container;

	return listener->listening && listener->takes_clients && !queue_why_relayed(listener) &&
	       config_choice(container->config, CHOICE_ACCEPT_TRAPS) &&
	       network_is_connected(container->network) && !network_is_filtered(container->network);
}

bool queue_is_full(const struct queue *queue, uint16_t port)
{
	const struct line *line = find_line(queue, port);

	return (line && line->with.length + line->without.length >= MAX_QUEUED) ||
	       relays_are_full(queue->container->relays);
}

bool queue_is_in_burst(const struct queue *queue, uint16_t port)
{
	const struct line *line = find_line(queue, port);

	return line && line->without.head && g_get_monotonic_time() - line->last_taken < PROMPT_US;
}

bool queue_is_at_last(const struct queue *queue, uint16_t port)
{
	const struct line *line = find_line(queue, port);

	return line && line->with.length == 1 && !line->without.head;
}

bool queue_is_unused(const struct queue *queue, uint16_t port)
{
	return !find_line(queue, port) && clients_are_empty(queue->container->relays->clients);
}

static void renew(struct placeholder *placeholder, struct waiting *waiting, struct line *line)
{
	placeholder->waiting = waiting;
	placeholder->since = g_get_monotonic_time();
	placeholder->next_check = placeholder->since + PROMPT_US;
	waiting->placeholder = placeholder;
	g_queue_unlink(&line->without, &waiting->link);
	g_queue_push_tail_link(&line->with, &waiting->link);
}

static int open_placeholder(struct queue *queue, struct placeholder *placeholder,
			    const struct arrival *arrival)
{
	struct b4ns_container *container = queue->container;
	bool ipv6 = ip_family(&placeholder->target.ip) == AF_INET6;
	int fd = dial_open_as_client(container, &placeholder->target, &arrival->caller, false);

	placeholder->shows_client = fd >= 0;
	if (fd >= 0)
		return fd;
	if (!queue->idle_count[ipv6] ||
	    !dial_prepare_dummy(container, ip_family(&placeholder->target.ip)))
		return dial_open(container, &placeholder->target, false);
	fd = queue->idle[ipv6][--queue->idle_count[ipv6]];
	sock_get_int(fd, SOL_SOCKET, SO_ERROR);
	return fd;
}

/*
 * A listener with TCP_DEFER_ACCEPT queues a connection only once it has data. An urgent byte counts
 * as data there, and is no part of the stream if the placeholder becomes a relay.
 */
static void send_urgent_byte(struct placeholder *placeholder)
{
	placeholder->has_urgent_byte =
		placeholder->has_urgent_byte ||
		send(placeholder->fd, "", 1, MSG_OOB | MSG_DONTWAIT | MSG_NOSIGNAL) == 1;
}

static bool is_deferred(const struct line *line)
{
	const GPtrArray *group = listeners_on(line->queue->container, line->port);

	for (guint i = 0; group && i < group->len; i++)
		if (((const struct listener *)group->pdata[i])->defer_seconds)
			return true;
	return false;
}

static bool dial_placeholder(struct line *line, struct waiting *waiting)
{
	struct queue *queue = line->queue;
	struct b4ns_container *container = queue->container;
	struct placeholder made = { .stops = container->listeners->stops };

	if (!dial_find_target(container, &waiting->arrival.dialled, false, &made.target))
		return false;
	made.fd = open_placeholder(queue, &made, &waiting->arrival);
	if (sock_connect(made.fd, ip_family(&made.target.ip), &made.target) != -EINPROGRESS ||
	    !sock_get_local(made.fd, &made.source)) {
		fd_clear(&made.fd);
		return false;
	}
	if (is_deferred(line))
		send_urgent_byte(&made);
	renew(g_memdup2(&made, sizeof(made)), waiting, line);
	g_hash_table_add(queue->placeholders, waiting->placeholder);
	relays_count_fds(container->relays, 1);
	return true;
}

/* A SYN that finds the listener's queue full would be repeated only after a second. */
static void dial_up_to(struct line *line, guint wanted)
{
	guint room = listeners_get_room(line->queue->container, line->port);

	wanted = MIN(wanted, MAX(room, 1U + line->has_dead) - line->has_dead);
	while (line->without.head && line->with.length < wanted)
		if (!dial_placeholder(line, line->without.head->data))
			reset(take_out(line, line->without.head->data).fd);
}

static void on_timer(void *data);

/* Follows each change of a line, and may free it. */
static void settle(struct line *line)
{
	struct b4ns_container *container = line->queue->container;
	gint64 now, quiet;

	if (line->without.head)
		dial_up_to(line, listeners_find_sole(container, line->port) ? 1 : G_MAXUINT);
	if (!line->with.head) {
		g_hash_table_remove(line->queue->lines, GUINT_TO_POINTER(line->port));
	} else if (!line->timer) {
		now = g_get_monotonic_time();
		quiet = now - MAX(line->last_added, line->last_taken);
		timer_start(container->loop, &line->timer,
			    now + CLAMP(quiet / 4, PROMPT_US, SLOWEST_CHECK_US), on_timer, line);
	}
}

static void begin_relay(struct line *line, struct waiting *waiting)
{
	auto_fd server = fd_steal(&waiting->placeholder->fd);
	struct arrival arrival = take_out(line, waiting);

	relay_start_named(line->queue->container, &arrival.fd, &server, &arrival.caller);
}

static void set_reason(struct listener *listener, enum b4ns_reason reason)
{
	if (listener->reason != reason)
		event_kept(listener->container, reason, "a listener on", &listener->inside.address);
	listener->reason = reason;
}

/* The next clients are relayed without delay, until we see an accept. */
static void relay_unseen(struct line *line, struct waiting *waiting)
{
	struct listener *listener =
		listeners_find_taking(line->queue->container, &waiting->placeholder->target, false);

	if (listener && !listener->reason)
		set_reason(listener, B4NS_REASON_PUBLISHED_LATE);
	begin_relay(line, waiting);
}

/* It has been refused or reset. If its listener was closed, another may have taken over. */
static void check_ended(struct line *line, struct waiting *waiting)
{
	struct b4ns_container *container = line->queue->container;

	container->listeners->refresh(container, line->port);
	if (waiting->placeholder->stops != container->listeners->stops)
		drop_placeholder(line, waiting);
	else
		reset(take_out(line, waiting).fd);
}

/* The worker that it woke is busy, and a new one wakes another. */
static void wake_another(struct line *line, struct waiting *waiting)
{
	if (line->with.length >= listeners_get_room(line->queue->container, line->port))
		return;
	drop_placeholder(line, waiting);
	line->owes_wakeup = false;
	line->has_dead = true;
}

static void check(struct line *line, struct waiting *waiting)
{
	struct placeholder *placeholder = waiting->placeholder;
	struct diag *diag = network_get_diag(line->queue->container->network);
	int state = sock_get_state(placeholder->fd);
	enum diag_stage stage;

	if (state == TCP_SYN_SENT)
		return;
	if (state == TCP_CLOSE) {
		check_ended(line, waiting);
		return;
	}
	stage = state == TCP_ESTABLISHED && diag ?
			diag_get_stage(diag, &placeholder->target, &placeholder->source) :
			DIAG_ACCEPTED;
	if (stage == DIAG_REQUESTED)
		send_urgent_byte(placeholder);
	else if (stage == DIAG_ACCEPTED)
		relay_unseen(line, waiting);
	else if (line->owes_wakeup && line->with.head == &waiting->link)
		wake_another(line, waiting);
}

static void on_timer(void *data)
{
	struct line *line = data;
	gint64 now = g_get_monotonic_time();

	for (GList *item = line->with.head, *next; item; item = next) {
		struct placeholder *placeholder = ((struct waiting *)item->data)->placeholder;

		next = item->next;
		if (now < placeholder->next_check)
			continue;
		placeholder->next_check =
			now + MIN((now - placeholder->since) / 2, SLOWEST_CHECK_US);
		check(line, item->data);
	}
	dial_up_to(line, now - line->last_taken < PROMPT_US ? line->with.length + 1 : G_MAXUINT);
	settle(line);
}

static void relay_at_once(struct b4ns_container *container, struct arrival *arrival)
{
	auto_fd server = dial_in_container(container, &arrival->dialled, &arrival->caller, false);
	uint32_t rate = network_get_tap_rate(container->network);

	if (rate)
		sock_set_int(arrival->fd, SOL_SOCKET, SO_MAX_PACING_RATE, (int)MIN(rate, G_MAXINT));
	if (server < 0)
		reset(fd_steal(&arrival->fd));
	else
		relay_start_named(container, &arrival->fd, &server, &arrival->caller);
}

/* Returns the line, which is still to be settled; or NULL if the client does not wait there. */
static struct line *enter(struct queue *queue, struct arrival *arrival, bool first)
{
	struct b4ns_container *container = queue->container;
	const struct listener *listener =
		listeners_find_taking(container, &arrival->dialled, false);
	struct line *line = find_line(queue, arrival->dialled.port);
	gint64 now = g_get_monotonic_time();
	struct waiting *waiting;

	if (!arrival->cookie)
		arrival->cookie = sock_get_u64(arrival->fd, SO_COOKIE);
	if (!listener || (!arrival->is_inside &&
			  (queue_why_relayed(listener) ||
			   !records_name_client(container->records, arrival->fd, arrival->cookie,
						&arrival->caller, &arrival->dialled)))) {
		relay_at_once(container, arrival);
		return NULL;
	}
	if (!line) {
		line = g_new(struct line, 1);
		*line = (struct line){ queue, arrival->dialled.port };
		g_hash_table_insert(queue->lines, GUINT_TO_POINTER(line->port), line);
	}
	/* The timer may have slowed down. */
	if (now - MAX(line->last_added, line->last_taken) > PROMPT_US)
		timer_cancel(&line->timer);
	line->last_added = now;
	waiting = g_new(struct waiting, 1);
	*waiting = (struct waiting){ *arrival, ++queue->arrivals, .link.data = waiting };
	arrival->fd = -1;
	if (first)
		g_queue_push_head_link(&line->without, &waiting->link);
	else
		g_queue_push_tail_link(&line->without, &waiting->link);
	relays_count_fds(container->relays, 1);
	return line;
}

static void add(struct queue *queue, struct arrival *arrival, bool first)
{
	struct line *line;

	rescue_cover(queue->container->context->rescue, arrival->fd);
	line = enter(queue, arrival, first);
	if (line)
		settle(line);
}

void queue_add(struct queue *queue, struct arrival *arrival)
{
	if (queue_is_full(queue, arrival->dialled.port))
		reset(fd_steal(&arrival->fd));
	else
		add(queue, arrival, false);
}

void queue_put_back(struct queue *queue, struct arrival *arrival)
{
	add(queue, arrival, true);
}

void queue_offer(struct queue *queue, struct arrival *arrival)
{
	uint16_t port = arrival->dialled.port;
	struct line *line = enter(queue, arrival, false);
	const struct listener *sole = listeners_find_sole(queue->container, port);

	if (line && !line->with.head && sole && held_wake_acceptor(queue->container, sole->cookie))
		line = find_line(queue, port);
	if (line)
		settle(line);
}

/* In the kernel a connection inherits at its handshake, so one reading serves all that had come. */
static enum b4ns_reason inherit(struct listener *listener, const struct sock *sock,
				const struct waiting *waiting)
{
	struct sock model = { sock->fd,	   listener->family, SOCK_STREAM,
			      IPPROTO_TCP, SIDE_CONTAINER,   sock->cookie };
	int copied;

	if (!label_is_same(waiting->arrival.fd, sock->fd))
		return B4NS_REASON_LABEL;
	if (waiting->number <= listener->plain_through)
		return B4NS_REASON_NONE;
	copied = options_inherit(listener->container, &model, waiting->arrival.fd);
	if (copied == 0)
		listener->plain_through = listener->container->queue->arrivals;
	return copied < 0 ? B4NS_REASON_OPTION : B4NS_REASON_NONE;
}

/* Makes the client's socket like one that this listener has accepted, if that can be done. */
static bool prepare(struct listener *listener, const struct sock *sock, struct waiting *waiting)
{
	struct b4ns_container *container = listener->container;
	struct arrival *arrival = &waiting->arrival;
	enum b4ns_reason reason;
	int sealed;

	if (!arrival->family)
		arrival->family = sock_get_int(arrival->fd, SOL_SOCKET, SO_DOMAIN);
	if (arrival->family != listener->family ||
	    !binding_takes(&listener->inside, &arrival->dialled))
		return false;
	if (arrival->is_inside)
		return true;
	if (queue_why_relayed(listener) ||
	    (!arrival->peer.port && !sock_get_peer(arrival->fd, &arrival->peer)))
		return false;
	reason = inherit(listener, sock, waiting);
	if (reason) {
		set_reason(listener, reason);
		return false;
	}
	sealed =
		seal_connection(container->context->seal, arrival->fd, IPPROTO_TCP, &arrival->peer);
	if (sealed < 0 && !seal_is_on(container->context->seal, arrival->fd))
		return false;
	container->state->has_unsealed |= !sealed;
	container->state->has_local_client |= ip_is_loopback(&arrival->peer.ip);
	container->state->has_switched = true;
	return true;
}

static void finish_taking(struct line *line, struct waiting *waiting, struct arrival *arrival)
{
	*arrival = take_out(line, waiting);
	line->last_taken = g_get_monotonic_time();
	line->has_dead = false;
	settle(line);
}

bool queue_take(struct queue *queue, struct listener *listener, const struct sock *sock,
		unsigned int queued, struct arrival *arrival)
{
	struct line *line = find_line(queue, listener->inside.address.port);
	struct waiting *first, *next;

	if (!line || queued > 1 || line->with.length != queued || !line->without.head ||
	    listeners_find_sole(queue->container, line->port) != listener)
		return false;
	next = line->without.head->data;
	first = queued ? line->with.head->data : next;
	if ((queued && (first->placeholder->shows_client ||
			!address_equal(&first->arrival.dialled, &next->arrival.dialled))) ||
	    !prepare(listener, sock, first))
		return false;
	if (queued) {
		line->owes_wakeup = true;
		renew(g_steal_pointer(&first->placeholder), next, line);
		g_queue_unlink(&line->with, &first->link);
		g_queue_push_head_link(&line->without, &first->link);
	}
	finish_taking(line, first, arrival);
	return true;
}

bool queue_exchange(struct queue *queue, struct listener *listener, const struct sock *sock,
		    struct arrival *arrival)
{
	uint16_t port = listener->inside.address.port;
	struct placeholder *placeholder = find_placeholder(queue, port, &arrival->caller);
	struct line *line = find_line(queue, port);

	if (!placeholder)
		return false;
	if (!prepare(listener, sock, placeholder->waiting)) {
		begin_relay(line, placeholder->waiting);
		settle(line);
		return false;
	}
	queue->accepted = arrival->fd;
	queue->used = *placeholder;
	placeholder->fd = -1;
	finish_taking(line, placeholder->waiting, arrival);
	return true;
}

void queue_tidy(struct queue *queue)
{
	hang_up(queue, &queue->used);
	fd_clear(&queue->accepted);
}

void queue_note_accepted(struct queue *queue, uint16_t port, const struct address *peer)
{
	const struct placeholder *placeholder = find_placeholder(queue, port, peer);
	struct line *line = find_line(queue, port);

	if (!placeholder)
		return;
	relay_unseen(line, placeholder->waiting);
	settle(line);
}

/* They stay in the line, as a connection that is reset stays in the kernel's queue. */
static void end_if_cut_off(void *data, void *container)
{
	const struct arrival *arrival = &((struct waiting *)data)->arrival;

	if (!arrival->is_inside && !publish_carries(container, &arrival->caller, &arrival->dialled))
		sock_disconnect(arrival->fd);
}

void queue_end_cut_off(struct queue *queue)
{
	GHashTableIter iterator;
	void *line;

	g_hash_table_iter_init(&iterator, queue->lines);
	while (g_hash_table_iter_next(&iterator, NULL, &line)) {
		g_queue_foreach(&((struct line *)line)->with, end_if_cut_off, queue->container);
		g_queue_foreach(&((struct line *)line)->without, end_if_cut_off, queue->container);
	}
}
