/* The directory: the switched listeners of this context's containers, and what etcd has told us. */
#include "peers/directory.h"

#include <stdatomic.h>

#include "policy/rewrite.h"
#include "sys/lock.h"

enum { MAX_REMOTE = 262144, MAX_SERVICES = 16384 };

struct remote {
	struct address inside; /* first, as the key */
	struct address host;
};

struct directory {
	pthread_mutex_t lock;
	struct loop *loop;
	GHashTable *by_port; /* container port -> GArray of struct entry, never empty */
	GHashTable *remote;  /* a set */
	GHashTable *services, *old_services; /* no address is in both */
	atomic_bool has_changed;	     /* by_port has */
	timer_fn changed;
	void *data;
};

struct directory *directory_new(struct loop *loop)
{
	struct directory *directory = g_new0(struct directory, 1);

	directory->by_port = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref);
	directory->remote =
		g_hash_table_new_full(address_key_hash, address_key_equal, g_free, NULL);
	directory->services = rewrites_new();
	directory->old_services = rewrites_new();
	directory->lock = MUTEX_INIT;
	directory->loop = loop;
	return directory;
}

void directory_free(struct directory *directory)
{
	g_hash_table_unref(directory->by_port);
	g_hash_table_unref(directory->remote);
	g_hash_table_unref(directory->services);
	g_hash_table_unref(directory->old_services);
	g_free(directory);
}

GArray *directory_get_local(struct directory *directory, uint16_t port)
{
	WITH_LOCK(&directory->lock);
	GArray *entries = g_hash_table_lookup(directory->by_port, GUINT_TO_POINTER(port));

	return entries ? g_array_ref(entries) : NULL;
}

static void entry_clear(void *data)
{
	diag_unref(((struct entry *)data)->connections);
}

void directory_set_local(struct directory *directory, const struct b4ns_container *container,
			 uint16_t port, const GArray *entries)
{
	WITH_LOCK(&directory->lock);
	g_autoptr(GArray) before = directory_get_local(directory, port);
	g_autoptr(GArray) after = g_array_new(FALSE, FALSE, sizeof(struct entry));

	for (guint i = 0; before && i < before->len; i++)
		if (g_array_index(before, struct entry, i).container != container)
			g_array_append_val(after, g_array_index(before, struct entry, i));
	if (after->len == (before ? before->len : 0) && (!entries || !entries->len))
		return;
	if (entries)
		g_array_append_vals(after, entries->data, entries->len);
	for (guint i = 0; i < after->len; i++)
		diag_ref(g_array_index(after, struct entry, i).connections);
	g_array_set_clear_func(after, entry_clear);
	directory->has_changed = true;
	if (directory->changed)
		loop_wake(directory->loop);
	if (after->len)
		g_hash_table_insert(directory->by_port, GUINT_TO_POINTER(port),
				    g_steal_pointer(&after));
	else
		g_hash_table_remove(directory->by_port, GUINT_TO_POINTER(port));
}

void directory_forget_container(struct directory *directory, struct b4ns_container *container)
{
	WITH_LOCK(&directory->lock);
	g_autoptr(GList) ports = g_hash_table_get_keys(directory->by_port);

	for (const GList *item = ports; item; item = item->next)
		directory_set_local(directory, container, (uint16_t)GPOINTER_TO_UINT(item->data),
				    NULL);
}

/* A record cannot say which network it means, so an address that two have gets none. */
static bool is_unique(const GArray *entries, const struct address *inside)
{
	guint count = 0;

	for (guint i = 0; i < entries->len; i++)
		count += address_equal(&g_array_index(entries, struct entry, i).inside, inside);
	return count == 1;
}

void directory_list_local(struct directory *directory, directory_fn visit, void *data)
{
	WITH_LOCK(&directory->lock);
	g_autoptr(GList) ports = g_hash_table_get_values(directory->by_port);

	for (const GList *item = ports; item; item = item->next) {
		const GArray *entries = item->data;

		for (guint i = 0; i < entries->len; i++) {
			const struct entry *entry = &g_array_index(entries, struct entry, i);

			if (is_unique(entries, &entry->inside))
				visit(&entry->inside, &entry->host, data);
		}
	}
}

bool directory_take_change(struct directory *directory)
{
	return atomic_exchange(&directory->has_changed, false);
}

void directory_watch(struct directory *directory, timer_fn changed, void *data)
{
	WITH_LOCK(&directory->lock);

	directory->has_changed = true;
	directory->changed = changed;
	directory->data = data;
}

void directory_tell_changes(struct directory *directory)
{
	if (directory->changed)
		directory->changed(directory->data);
}

bool directory_is_watched(const struct directory *directory)
{
	return directory->changed != NULL;
}

const char *directory_put_remote(struct directory *directory, const struct address *inside,
				 const struct address *host)
{
	WITH_LOCK(&directory->lock);
	struct remote *remote;

	g_hash_table_remove(directory->remote, inside);
	if (!host)
		return NULL;
	if (!ip_is_routable(&inside->ip) || !ip_is_routable(&host->ip))
		return "it has a loopback, link-local or group address";
	if (ip_family(&inside->ip) != ip_family(&host->ip))
		return "its two addresses are of different families";
	if (g_hash_table_size(directory->remote) >= MAX_REMOTE)
		return "there are more than 262144 records";
	remote = g_new(struct remote, 1);
	*remote = (struct remote){ *inside, *host };
	g_hash_table_add(directory->remote, remote);
	return NULL;
}

const char *directory_put_service(struct directory *directory, const struct address *service,
				  const char *backends)
{
	WITH_LOCK(&directory->lock);
	struct rewrite *rewrite;
	const char *problem;

	g_hash_table_remove(directory->services, service);
	g_hash_table_remove(directory->old_services, service);
	if (!backends)
		return NULL;
	if (!ip_is_routable(&service->ip))
		return "it has a loopback, link-local or group address";
	if (g_hash_table_size(directory->services) + g_hash_table_size(directory->old_services) >=
	    MAX_SERVICES)
		return "there are more than 16384 services";
	problem = rewrite_parse_backends(service, backends, &rewrite);
	if (!problem)
		g_hash_table_add(directory->services, rewrite);
	return problem;
}

void directory_forget_remote(struct directory *directory)
{
	WITH_LOCK(&directory->lock);
	g_autoptr(GList) services = g_hash_table_get_keys(directory->services);

	for (const GList *item = services; item; item = item->next)
		g_hash_table_add(directory->old_services, item->data);
	g_hash_table_steal_all(directory->services);
	g_hash_table_remove_all(directory->remote);
}

void directory_forget_old_services(struct directory *directory)
{
	WITH_LOCK(&directory->lock);
	g_hash_table_remove_all(directory->old_services);
}

bool directory_get_remote(struct directory *directory, const struct address *inside,
			  struct address *host)
{
	WITH_LOCK(&directory->lock);
	const struct remote *remote = g_hash_table_lookup(directory->remote, inside);

	if (remote)
		*host = remote->host;
	return remote != NULL;
}

struct rewrite *directory_get_service(struct directory *directory, const struct address *service)
{
	WITH_LOCK(&directory->lock);
	struct rewrite *found = g_hash_table_lookup(directory->services, service);

	return rewrite_ref(found ? found : g_hash_table_lookup(directory->old_services, service));
}
