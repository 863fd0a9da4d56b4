/* The named descriptors that someone else holds for us, so that they outlive this process. */
#include "sys/store.h"

#include <string.h>

#include "sys/callback.h"
#include "sys/fd.h"
#include "sys/lock.h"

struct store {
	pthread_mutex_t lock;
	GHashTable *names;    /* descriptor -> name, of all that is stored and in use */
	GHashTable *restored; /* name -> descriptor, handed back and not yet taken */
	b4ns_store_fn tell;
	void *data;
};

#define FORMAT_NAME(name, format)                             \
	do {                                                  \
		va_list arguments;                            \
		va_start(arguments, format);                  \
		(name) = g_strdup_vprintf(format, arguments); \
		va_end(arguments);                            \
	} while (0)

static void close_value(void *fd)
{
	close(GPOINTER_TO_INT(fd));
}

struct store *store_new(void)
{
	struct store *store = g_new0(struct store, 1);

	store->lock = MUTEX_INIT;
	store->names = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	store->restored = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, close_value);
	return store;
}

void store_free(struct store *store)
{
	g_hash_table_unref(store->names);
	g_hash_table_unref(store->restored);
	g_free(store);
}

static void tell(const struct store *store, const char *name, int fd)
{
	if (store->tell)
		CALL_BACK(store->tell(name, fd, store->data));
}

void store_connect(struct store *store, b4ns_store_fn holder, void *data)
{
	WITH_LOCK(&store->lock);
	GHashTableIter iterator;
	void *fd, *name;

	store->tell = holder;
	store->data = data;
	g_hash_table_iter_init(&iterator, store->names);
	while (g_hash_table_iter_next(&iterator, &fd, &name))
		tell(store, name, GPOINTER_TO_INT(fd));
}

bool store_is_connected(struct store *store)
{
	WITH_LOCK(&store->lock);

	return store->tell;
}

void store_restore(struct store *store, const char *name, int fd)
{
	WITH_LOCK(&store->lock);

	g_hash_table_replace(store->restored, g_strdup(name), GINT_TO_POINTER(fd));
}

void store_put(struct store *store, int fd, const char *format, ...)
{
	WITH_LOCK(&store->lock);
	char *name;

	FORMAT_NAME(name, format);
	g_hash_table_replace(store->names, GINT_TO_POINTER(fd), name);
	tell(store, name, fd);
}

void store_drop(struct store *store, int fd)
{
	WITH_LOCK(&store->lock);
	const char *name = g_hash_table_lookup(store->names, GINT_TO_POINTER(fd));

	if (name)
		tell(store, name, -1);
	g_hash_table_remove(store->names, GINT_TO_POINTER(fd));
}

void store_close(struct store *store, int *fd)
{
	store_drop(store, *fd);
	fd_clear(fd);
}

int store_take(struct store *store, const char *format, ...)
{
	WITH_LOCK(&store->lock);
	g_autofree char *name = NULL;
	void *key, *fd;

	FORMAT_NAME(name, format);
	if (!g_hash_table_steal_extended(store->restored, name, &key, &fd))
		return -1;
	g_hash_table_replace(store->names, fd, key);
	return GPOINTER_TO_INT(fd);
}

GPtrArray *store_list(struct store *store, const char *format, ...)
{
	WITH_LOCK(&store->lock);
	GPtrArray *rests = g_ptr_array_new_with_free_func(g_free);
	g_autofree char *prefix = NULL;
	GHashTableIter iterator;
	void *name;

	FORMAT_NAME(prefix, format);
	g_hash_table_iter_init(&iterator, store->restored);
	while (g_hash_table_iter_next(&iterator, &name, NULL))
		if (g_str_has_prefix(name, prefix))
			g_ptr_array_add(rests, g_strdup((char *)name + strlen(prefix)));
	return rests;
}

void store_drop_untaken(struct store *store)
{
	WITH_LOCK(&store->lock);
	GHashTableIter iterator;
	void *name;

	g_hash_table_iter_init(&iterator, store->restored);
	while (g_hash_table_iter_next(&iterator, &name, NULL)) {
		tell(store, name, -1);
		g_hash_table_iter_remove(&iterator);
	}
}
