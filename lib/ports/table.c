/* Looks up a container's listeners. listener.c keeps the table true. */
#include "ports/table.h"

#include "sockets/records.h"
#include "sys/sock.h"

const GPtrArray *listeners_on(const struct b4ns_container *container, uint16_t port)
{
	return g_hash_table_lookup(container->listeners->by_port, GUINT_TO_POINTER(port));
}

static int compare_ports(const void *a, const void *b)
{
	return GPOINTER_TO_INT(a) - GPOINTER_TO_INT(b);
}

GPtrArray *listeners_list(const struct b4ns_container *container)
{
	g_autoptr(GList) ports =
		g_list_sort(g_hash_table_get_keys(container->listeners->by_port), compare_ports);
	GPtrArray *all = g_ptr_array_new();

	for (const GList *item = ports; item; item = item->next)
		g_ptr_array_extend(all,
				   g_hash_table_lookup(container->listeners->by_port, item->data),
				   NULL, NULL);
	return all;
}

uint16_t listeners_find_withdrawn(const struct b4ns_container *container,
				  const struct address *host)
{
	g_autoptr(GPtrArray) all =
		container->listeners->has_withdrawn ? listeners_list(container) : NULL;

	for (guint i = 0; all && i < all->len; i++) {
		const struct listener *listener = all->pdata[i];

		if (listener->withdrawn && !listener->host.udp &&
		    binding_takes(&listener->host, host))
			return listener->inside.address.port;
	}
	return 0;
}

struct listener *listeners_find(const struct b4ns_container *container, uint64_t cookie)
{
	const struct record *record = records_find(container->records, cookie);
	const GPtrArray *group = record ? listeners_on(container, record->local.port) : NULL;

	for (guint i = 0; group && i < group->len; i++)
		if (((struct listener *)group->pdata[i])->cookie == cookie)
			return group->pdata[i];
	return NULL;
}

bool listener_shares_group(const struct listener *listener, const struct listener *other)
{
	return other->switched && other->listening && other->family == listener->family &&
	       binding_equal(&other->host, &listener->host);
}

struct listener *listener_find_partner(const struct listener *listener)
{
	const GPtrArray *group = listeners_on(listener->container, listener->inside.address.port);

	for (guint i = 0; i < group->len; i++)
		if (group->pdata[i] != listener && listener_shares_group(listener, group->pdata[i]))
			return group->pdata[i];
	return NULL;
}

/* The kernel prefers a listener on that very address to one on every address. */
struct listener *listeners_find_taking(const struct b4ns_container *container,
				       const struct address *address, bool udp)
{
	const GPtrArray *group = listeners_on(container, address->port);
	struct listener *found = NULL;

	for (guint i = 0; group && i < group->len; i++) {
		struct listener *listener = group->pdata[i];

		if (listener->listening && listener->inside.udp == udp &&
		    binding_takes(&listener->inside, address) &&
		    (!found || ip_is_any(&found->inside.address.ip)))
			found = listener;
	}
	return found;
}

struct listener *listeners_find_sole(const struct b4ns_container *container, uint16_t port)
{
	const GPtrArray *group = listeners_on(container, port);
	struct listener *found = NULL;

	for (guint i = 0; group && i < group->len; i++) {
		struct listener *listener = group->pdata[i];

		if (!listener->listening || listener->inside.udp)
			continue;
		if (found)
			return NULL;
		found = listener;
	}
	return found;
}

unsigned int listeners_get_room(const struct b4ns_container *container, uint16_t port)
{
	const GPtrArray *group = listeners_on(container, port);
	unsigned int room = 0;

	for (guint i = 0; group && i < group->len; i++) {
		const struct listener *listener = group->pdata[i];

		if (listener->listening && !listener->inside.udp)
			room += MIN(listener->backlog, MAX_QUEUED) + 1;
	}
	return room;
}

int listener_count_queued(struct listener *listener, int fd)
{
	return sock_count_queued(fd, &listener->backlog);
}
