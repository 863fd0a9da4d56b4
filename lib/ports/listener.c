/*
 * A container's listeners. close and shutdown are not trapped, so we learn of them from an epoll
 * set, whenever something is about to depend on a port: a bind, a listen, a connect or a knock.
 */
#include "ports/listener.h"

#include <fcntl.h>

#include "network/network.h"
#include "ports/expose.h"
#include "ports/forwarder.h"
#include "sockets/records.h"
#include "sys/alive.h"
#include "sys/fd.h"
#include "sys/store.h"

enum { FIRST_SWEEP = 64 };

static void listener_free(void *data)
{
	struct listener *listener = data;

	g_clear_pointer(&listener->inner, forwarder_free);
	g_ptr_array_unref(listener->host_listeners);
	g_free(listener);
}

struct listeners *listeners_new(struct b4ns_container *container, port_fn changed)
{
	int alive_set = alive_open(container->context->store, "listeners", container->key);
	struct listeners *listeners;

	if (alive_set < 0) {
		errno = -alive_set;
		return NULL;
	}
	listeners = g_new(struct listeners, 1);
	*listeners = (struct listeners){ container,
					 alive_set,
					 g_hash_table_new_full(NULL, NULL, NULL,
							       (GDestroyNotify)g_ptr_array_unref),
					 .until_sweep = FIRST_SWEEP,
					 .changed = changed,
					 .refresh = listeners_refresh };
	return listeners;
}

void listeners_free(struct listeners *listeners)
{
	g_hash_table_unref(listeners->by_port);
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
		.host_listeners = g_ptr_array_new_with_free_func((GDestroyNotify)forwarder_free),
	};
	if (!group) {
		group = g_ptr_array_new_with_free_func(listener_free);
		g_hash_table_insert(container->listeners->by_port,
				    GUINT_TO_POINTER(record->local.port), group);
	}
	g_ptr_array_add(group, listener);
	container->listeners->count++;
	return listener;
}

static void remove_listener(struct listener *listener)
{
	struct b4ns_container *container = listener->container;
	uint16_t port = listener->inside.address.port;
	GPtrArray *group = group_of(container, port);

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

static void refresh_group(struct b4ns_container *container, uint16_t port, GArray *alive,
			  GArray *closed)
{
	const GPtrArray *group = group_of(container, port);
	bool changed = false;

	/* Backwards, since removing the last one frees the group. */
	for (guint i = group->len; i-- > 0;) {
		struct listener *listener = group->pdata[i];
		/* Under nerdctl's profile we cannot tell one that is about to listen. */
		bool listening = container->state->nerdctl || listener->inside.udp ||
				 !cookies_contain(closed, listener->cookie);

		if (!cookies_contain(alive, listener->cookie)) {
			remove_listener(listener);
			changed = true;
		} else if (listener->listening && !listening) {
			listener->listening = false;
			if (listener->inner)
				forwarder_shut(listener->inner);
			changed = true;
		}
	}
	if (changed)
		publish_reconcile(container, port);
}

/* One port, or with 0 all of them. */
static void refresh(struct b4ns_container *container, uint16_t port)
{
	struct listeners *listeners = container->listeners;
	g_autoptr(GArray) alive = alive_list(listeners->alive_set);
	g_autoptr(GArray) closed =
		alive ? alive_list_closed(listeners->alive_set, alive->len) : NULL;
	g_autoptr(GList) ports = port ? g_list_prepend(NULL, GUINT_TO_POINTER(port)) :
					g_hash_table_get_keys(listeners->by_port);

	for (const GList *item = ports; alive && item; item = item->next)
		refresh_group(container, (uint16_t)GPOINTER_TO_UINT(item->data), alive, closed);
}

const GPtrArray *listeners_refresh(struct b4ns_container *container, uint16_t port)
{
	if (group_of(container, port))
		refresh(container, port);
	return group_of(container, port);
}

void listeners_reconcile(struct b4ns_container *container)
{
	g_autoptr(GList) ports = NULL;

	if (!container->listeners->count)
		return;
	refresh(container, 0);
	ports = g_hash_table_get_keys(container->listeners->by_port);
	for (const GList *item = ports; item; item = item->next)
		publish_reconcile(container, (uint16_t)GPOINTER_TO_UINT(item->data));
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
	return enlist(container, record);
}

void listener_open(struct listener *listener, int *inner)
{
	if (inner && *inner >= 0)
		listener->inner = forwarder_new_inner(listener, inner);
	publish_reconcile(listener->container, listener->inside.address.port);
}

int listener_listen_again(struct listener *listener)
{
	int result = listener->inner ? forwarder_reopen(listener->inner) : 0;

	listener->listening = result == 0;
	publish_reconcile(listener->container, listener->inside.address.port);
	return result;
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

/* Doors are not stored: a copy elsewhere would keep the port taken after we had dropped ours. */
void listeners_resume(struct b4ns_container *container)
{
	const struct state *state = container->state;
	g_autoptr(GArray) alive = alive_list(container->listeners->alive_set);

	for (const struct record *record = state->records;
	     record < state->records + state->records_used; record++) {
		struct listener *listener;
		auto_fd inner = -1;

		if (!record->cookie || !(record->flags & RECORD_LISTENER))
			continue;
		if (alive && !cookies_contain(alive, record->cookie)) {
			records_remove(container->records, record->cookie);
			continue;
		}
		listener = enlist(container, record);
		if (listener->switched)
			inner = network_make_socket(container->network, listener->family,
						    binding_protocol(&listener->inside));
		if (inner >= 0 && listener_bind_inside(record, inner) < 0)
			fd_clear(&inner);
		listener_open(listener, &inner);
	}
}
