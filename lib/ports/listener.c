/*
 * A container's listeners. close and shutdown are not trapped. We hear of a close from inotify, and
 * of a shutdown from an epoll set. Both come a moment late, so we also catch up whenever something
 * is about to depend on a port: a bind, a listen, a connect or a caller of a forwarder's.
 *
 * Where inotify is not to be had, a close shows as an entry that is missing from that epoll set.
 * That takes reading all of it, and polling.
 */
#include "ports/listener.h"

#include <sys/eventfd.h>

#include "datagrams/sources.h"
#include "network/network.h"
#include "ports/expose.h"
#include "ports/forwarder.h"
#include "ports/outside.h"
#include "ports/relay.h"
#include "sockets/records.h"
#include "sockets/search.h"
#include "sys/alive.h"
#include "sys/closes.h"
#include "sys/fd.h"
#include "sys/kernel.h"
#include "sys/label.h"
#include "sys/store.h"
#include "traffic/traffic.h"

enum { FIRST_SWEEP = 64, POLL_EVERY_US = 2 * G_USEC_PER_SEC };

static void listener_free(void *data)
{
	struct listener *listener = data;

	if (listener->switched && !listener->inside.udp)
		traffic_expect_clients(listener->container, &listener->host, NULL);
	close_watch_free(listener->close_watch);
	g_clear_pointer(&listener->diverter, forwarder_free);
	g_clear_pointer(&listener->inner, forwarder_free);
	g_free(listener->label);
	g_free(listener);
}

struct listeners *listeners_new(struct b4ns_container *container)
{
	int alive_set = alive_open(container->context->store, "listeners", container->key);
	struct listeners *listeners;

	if (alive_set < 0) {
		errno = -alive_set;
		return NULL;
	}
	listeners = g_new(struct listeners, 1);
	*listeners = (struct listeners){
		container,
		alive_set,
		g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_ptr_array_unref),
		g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_ptr_array_unref),
		.until_sweep = FIRST_SWEEP,
		.closed_event = -1,
		.refresh = listeners_refresh,
	};
	return listeners;
}

void listeners_free(struct listeners *listeners)
{
	g_hash_table_unref(listeners->forwarders);
	g_hash_table_unref(listeners->by_port);
	g_clear_pointer(&listeners->sources, sources_free);
	timer_cancel(&listeners->poll);
	watch_free(listeners->closed_watch);
	watch_free(listeners->shutdown_watch);
	fd_clear(&listeners->closed_event);
	store_close(listeners->container->context->store, &listeners->alive_set);
	g_free(listeners);
}

static GPtrArray *group_of(const struct b4ns_container *container, uint16_t port)
{
	return g_hash_table_lookup(container->listeners->by_port, GUINT_TO_POINTER(port));
}

static struct listener *enlist(struct b4ns_container *container, const struct record *record)
{
	struct listener *listener = g_new(struct listener, 1);
	GPtrArray *group = group_of(container, record->local.port);

	*listener = (struct listener){
		.container = container,
		.cookie = record->cookie,
		.family = record->flags & RECORD_INET6 ? AF_INET6 : AF_INET,
		.inside = { record->local, record->flags & RECORD_V6ONLY,
			    record->flags & RECORD_UDP },
		.switched = record->flags & RECORD_SWITCHED,
		.host = { record->host, record->flags & RECORD_HOST_V6ONLY,
			  record->flags & RECORD_UDP },
		.listening = true,
		/* Under nerdctl's profile the program has yet to listen. */
		.in_group = !container->state->nerdctl || (record->flags & RECORD_UDP),
		.takes_clients = record->flags & RECORD_TAKES_CLIENTS,
	};
	if (!group) {
		group = g_ptr_array_new_with_free_func(listener_free);
		g_hash_table_insert(container->listeners->by_port,
				    GUINT_TO_POINTER(record->local.port), group);
	}
	g_ptr_array_add(group, listener);
	container->listeners->count++;
	if (listener->switched && !listener->inside.udp)
		traffic_expect_clients(
			container, &listener->host,
			(struct address[]){
				publish_arrival(container, record->local.port, AF_INET),
				publish_arrival(container, record->local.port, AF_INET6) });
	return listener;
}

static void stop_listening(struct listener *listener)
{
	struct listener *partner = listener->diverter ? listener_find_partner(listener) : NULL;

	listener->listening = false;
	listener->container->listeners->stops++;
	if (partner)
		forwarder_pass_diverter(listener, partner);
	if (listener->inner)
		forwarder_shut(listener->inner);
}

static void remove_listener(struct listener *listener)
{
	struct b4ns_container *container = listener->container;
	uint16_t port = listener->inside.address.port;
	GPtrArray *group = group_of(container, port);

	stop_listening(listener);
	records_remove(container->records, listener->cookie);
	container->listeners->count--;
	g_ptr_array_remove(group, listener);
	if (!group->len)
		g_hash_table_remove(container->listeners->by_port, GUINT_TO_POINTER(port));
}

void listener_drop(struct listener *listener)
{
	struct b4ns_container *container = listener->container;
	uint16_t port = listener->inside.address.port;

	remove_listener(listener);
	publish_reconcile(container, port);
}

/* What the kernel says of the listeners' sockets, by sorted cookies. */
struct news {
	GArray *shut;
	GArray *alive; /* read on first use */
};

static bool is_closed(const struct listener *listener, struct news *news)
{
	enum close_state state = close_watch_get_state(listener->close_watch);

	if (state != CLOSE_UNKNOWN)
		return state == CLOSE_DONE;
	if (!news->alive)
		news->alive = alive_list(listener->container->listeners->alive_set);
	return news->alive && !cookies_contain(news->alive, listener->cookie);
}

static void on_poll(void *data);

static void poll_if_unwatched(struct listener *listener)
{
	struct listeners *listeners = listener->container->listeners;

	if (!listeners->poll && (listener->switched || listener->is_published) &&
	    close_watch_get_state(listener->close_watch) == CLOSE_UNKNOWN)
		timer_start(listener->container->loop, &listeners->poll,
			    g_get_monotonic_time() + POLL_EVERY_US, on_poll, listener->container);
}

/* Returns whether anything has changed. May free the listener. */
static bool refresh_listener(struct listener *listener, struct news *news)
{
	bool shut = cookies_contain(news->shut, listener->cookie);

	if (is_closed(listener, news)) {
		remove_listener(listener);
		return true;
	}
	poll_if_unwatched(listener);
	if (listener->inside.udp || listener->in_group == !shut)
		return false;
	listener->in_group = !shut;
	/* Under nerdctl's profile we cannot tell this from one that is about to listen. */
	if (shut && !listener->container->state->nerdctl)
		stop_listening(listener);
	return true;
}

static void refresh_group(struct b4ns_container *container, uint16_t port, struct news *news)
{
	const GPtrArray *group = group_of(container, port);
	bool changed = false;

	/* Backwards, since removing the last one frees the group. */
	for (guint i = group->len; i-- > 0;)
		changed |= refresh_listener(group->pdata[i], news);
	if (changed)
		publish_reconcile(container, port);
}

/* One port, or with 0 all of them. */
static void refresh(struct b4ns_container *container, uint16_t port)
{
	struct listeners *listeners = container->listeners;
	struct news news = { alive_list_closed(listeners->alive_set, listeners->count) };
	g_autoptr(GList) ports = port ? g_list_prepend(NULL, GUINT_TO_POINTER(port)) :
					g_hash_table_get_keys(listeners->by_port);

	closes_catch_up(container->context->closes);
	for (const GList *item = ports; item; item = item->next)
		refresh_group(container, (uint16_t)GPOINTER_TO_UINT(item->data), &news);
	g_clear_pointer(&news.shut, g_array_unref);
	g_clear_pointer(&news.alive, g_array_unref);
}

static void on_poll(void *data)
{
	refresh(data, 0);
}

static void on_news(void *data, G_GNUC_UNUSED uint32_t events)
{
	struct b4ns_container *container = data;

	eventfd_read(container->listeners->closed_event, &(eventfd_t){ 0 });
	refresh(container, 0);
}

static void watch_socket(struct listener *listener, int fd)
{
	struct b4ns_container *container = listener->container;
	struct listeners *listeners = container->listeners;
	struct label label;

	if (label_of_socket(fd, &label) == 0 && *label.text && !listener->label)
		listener->label = g_memdup2(&label, sizeof(label));
	listener_count_queued(listener, fd);
	listener->defer_seconds = sock_get_int(fd, IPPROTO_TCP, TCP_DEFER_ACCEPT);
	if (!listeners->shutdown_watch)
		listeners->shutdown_watch =
			watch_new(container->loop, WATCH_EVENTS, listeners->alive_set,
				  EPOLLIN | EPOLLET, on_news, container);
	if (listeners->closed_event < 0)
		listeners->closed_event = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (!listeners->closed_watch)
		listeners->closed_watch =
			watch_new(container->loop, WATCH_EVENTS, listeners->closed_event, EPOLLIN,
				  on_news, container);
	if (listeners->closed_watch)
		listener->close_watch =
			close_watch_new(container->context->closes, fd, listeners->closed_event);
}

const GPtrArray *listeners_refresh(struct b4ns_container *container, uint16_t port)
{
	if (group_of(container, port))
		refresh(container, port);
	return group_of(container, port);
}

void listeners_reconcile(struct b4ns_container *container)
{
	if (publish_is_cut_off(container))
		relays_end_cut_off(container);
	if (!container->listeners->count)
		return;
	refresh(container, 0);
	publish_reconcile_all(container);
}

static uint32_t describe(const struct sock *program, const struct binding *inside,
			 const struct binding *host)
{
	return RECORD_LISTENER | (program->family == AF_INET6 ? RECORD_INET6 : 0) |
	       (inside->v6only ? RECORD_V6ONLY : 0) | (inside->udp ? RECORD_UDP : 0) |
	       (host ? RECORD_SWITCHED : 0) | (host && host->v6only ? RECORD_HOST_V6ONLY : 0) |
	       (sock_get_int(program->fd, SOL_SOCKET, SO_REUSEADDR) ? RECORD_REUSEADDR : 0) |
	       (sock_get_int(program->fd, SOL_SOCKET, SO_REUSEPORT) ? RECORD_REUSEPORT : 0);
}

struct listener *listener_new(struct b4ns_container *container, const struct sock *program,
			      const struct binding *inside, int fresh, const struct binding *host)
{
	struct listeners *listeners = container->listeners;
	int fd = host ? fresh : program->fd;
	uint64_t cookie = sock_get_u64(fd, SO_COOKIE);
	struct listener *listener;
	struct record *record;

	if (--listeners->until_sweep == 0) {
		refresh(container, 0);
		listeners->until_sweep = MAX(FIRST_SWEEP, listeners->count);
	}
	if (listeners->count >= MAX_LISTENERS || alive_add(listeners->alive_set, fd, cookie) < 0)
		return NULL;
	record = records_ensure(container->records, fd, cookie);
	if (!record)
		return NULL;
	record->local = inside->address;
	record->host = host ? host->address : inside->address;
	record->flags = (record->flags & (RECORD_REGISTERED | RECORD_SEARCH | RECORD_ODD_OPTION)) |
			describe(program, inside, host);
	listener = enlist(container, record);
	watch_socket(listener, fd);
	return listener;
}

void listener_open(struct listener *listener, int *inner)
{
	if (inner && *inner >= 0)
		listener->inner = forwarder_new_inner(listener, inner);
	publish_reconcile(listener->container, listener->inside.address.port);
	poll_if_unwatched(listener);
}

/* Giving a socket a local address takes it out of its group. */
static void note_connected(struct listener *listener)
{
	listener->has_left = ip_is_any(&listener->host.address.ip);
	listener->in_group = !listener->has_left;
}

void listener_connected(struct listener *listener)
{
	note_connected(listener);
	publish_reconcile(listener->container, listener->inside.address.port);
}

int listener_listen_again(struct listener *listener)
{
	int result = listener->inner ? forwarder_reopen(listener->inner) : 0;

	listener->listening = listener->in_group = result == 0;
	publish_reconcile(listener->container, listener->inside.address.port);
	return result;
}

/* nginx and Apache set TCP_DEFER_ACCEPT after they have begun to listen. */
void listener_note_accept(struct listener *listener, int fd)
{
	int before = listener->defer_seconds;

	if (listener->reason == B4NS_REASON_PUBLISHED_LATE)
		listener->reason = B4NS_REASON_NONE;
	if (listener->has_accepted)
		return;
	listener->has_accepted = true;
	listener->defer_seconds = sock_get_int(fd, IPPROTO_TCP, TCP_DEFER_ACCEPT);
	if (listener->defer_seconds != before)
		publish_reconcile(listener->container, listener->inside.address.port);
}

/* One that was bound to port 0 gets another port if it listens again after a shutdown. */
bool listener_is_on(const struct listener *listener, const struct sock *sock)
{
	struct binding now;

	return sock_get_binding(sock, &now) && binding_equal(&now, &listener->inside);
}

int listener_bind_inside(const struct record *record, int fd)
{
	int family = record->flags & RECORD_INET6 ? AF_INET6 : AF_INET;

	if (family == AF_INET6)
		sock_set_int(fd, IPPROTO_IPV6, IPV6_V6ONLY, !!(record->flags & RECORD_V6ONLY));
	/* Relayed connections may still be on the port. */
	sock_set_int(fd, SOL_SOCKET, SO_REUSEADDR,
		     !(record->flags & RECORD_UDP) || (record->flags & RECORD_REUSEADDR));
	sock_set_int(fd, SOL_SOCKET, SO_REUSEPORT, !!(record->flags & RECORD_REUSEPORT));
	return sock_bind(fd, family, &record->local);
}

static void resume_socket(struct record *record, int fd, void *data)
{
	struct listener *listener = listeners_find(data, record->cookie);

	if (!listener || listener->close_watch)
		return;
	watch_socket(listener, fd);
	if (listener->inside.udp && !sock_is_dissolved(fd))
		note_connected(listener);
}

/* It is not stored: a copy elsewhere would keep the port taken after we had dropped ours. */
static void resume_inner(struct listener *listener)
{
	struct b4ns_container *container = listener->container;
	auto_fd inner = network_make_socket(container->network, listener->family,
					    binding_protocol(&listener->inside));

	if (inner >= 0 &&
	    listener_bind_inside(records_find(container->records, listener->cookie), inner) == 0)
		listener->inner = forwarder_new_inner(listener, &inner);
}

/* A diverter must know the size of its group, so all are listed before any is published. */
void listeners_resume(struct b4ns_container *container)
{
	struct state *state = container->state;
	g_autoptr(GArray) alive = alive_list(container->listeners->alive_set);

	for (const struct record *record = state->records;
	     record < state->records + state->records_used; record++) {
		if (!record->cookie || !(record->flags & RECORD_LISTENER))
			continue;
		if (alive && !cookies_contain(alive, record->cookie))
			records_remove(container->records, record->cookie);
		else if (record->flags & RECORD_SWITCHED)
			resume_inner(enlist(container, record));
		else
			enlist(container, record);
	}
	if (container->listeners->count)
		sockets_search(container, RECORD_LISTENER, resume_socket, container);
	listeners_reconcile(container);
}
