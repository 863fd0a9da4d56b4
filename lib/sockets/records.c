/*
 * What we must remember about a few sockets, by cookie. close is not trapped, so dead records are
 * swept each time their number has doubled, which is constant time for each.
 */
#include "sockets/records.h"

#include <errno.h>

#include "sys/alive.h"
#include "sys/sock.h"
#include "sys/store.h"

enum { FIRST_SWEEP = 128 };

struct records {
	struct b4ns_container *container;
	int alive_set;
	GHashTable *by_cookie;

	GPtrArray *unused;
	guint until_sweep; /* records that may be asked for before the next one */
};

struct records *records_new(struct b4ns_container *container)
{
	struct state *state = container->state;
	int alive_set = alive_open(container->context->store, "records", container->key);
	struct records *records;

	if (alive_set < 0) {
		errno = -alive_set;
		return NULL;
	}
	records = g_new(struct records, 1);
	*records = (struct records){ container, alive_set,
				     g_hash_table_new(g_int64_hash, g_int64_equal),

				     g_ptr_array_new(), FIRST_SWEEP };
	for (struct record *record = state->records; record < state->records + state->records_used;
	     record++) {
		if (record->cookie)
			g_hash_table_insert(records->by_cookie, &record->cookie, record);
		else
			g_ptr_array_add(records->unused, record);
	}
	return records;
}

void records_free(struct records *records)
{
	store_close(records->container->context->store, &records->alive_set);
	g_hash_table_unref(records->by_cookie);

	g_ptr_array_unref(records->unused);
	g_free(records);
}

bool records_are_empty(const struct records *records)
{
	return g_hash_table_size(records->by_cookie) == 0;
}

struct record *records_find(const struct records *records, uint64_t cookie)
{
	return g_hash_table_lookup(records->by_cookie, &cookie);
}

static void release(struct records *records, struct record *record)
{
	record->cookie = 0;
	g_ptr_array_add(records->unused, record);
}

static void sweep(struct records *records)
{
	g_autoptr(GArray) alive = alive_list(records->alive_set);
	GHashTableIter iterator;
	void *value;

	g_hash_table_iter_init(&iterator, records->by_cookie);
	while (alive && g_hash_table_iter_next(&iterator, NULL, &value)) {
		struct record *record = value;

		if ((record->flags & RECORD_LISTENER) || cookies_contain(alive, record->cookie))
			continue;
		g_hash_table_iter_remove(&iterator);
		release(records, record);
	}
	records->until_sweep = MAX(FIRST_SWEEP, alive ? alive->len : 0);
}

struct record *records_ensure(struct records *records, int fd, uint64_t cookie)
{
	struct state *state = records->container->state;
	struct record *record = records_find(records, cookie);

	if (record)
		return record;
	if (--records->until_sweep == 0)
		sweep(records);
	if ((!records->unused->len && state->records_used == MAX_RECORDS) ||
	    alive_add(records->alive_set, fd, cookie) < 0)
		return NULL;
	record = records->unused->len ?
			 g_ptr_array_steal_index(records->unused, records->unused->len - 1) :
			 &state->records[state->records_used++];
	*record = (struct record){ .cookie = cookie };
	g_hash_table_insert(records->by_cookie, &record->cookie, record);
	return record;
}

void records_remove(struct records *records, uint64_t cookie)
{
	struct record *record = records_find(records, cookie);

	if (!record)
		return;
	g_hash_table_remove(records->by_cookie, &cookie);
	release(records, record);
}

bool records_name_client(struct records *records, int fd, uint64_t cookie,
			 const struct address *peer, const struct address *local)
{
	struct record *record = records_ensure(records, fd, cookie);

	if (!record)
		return false;
	record->peer = *peer;
	record->local = *local;
	__atomic_store_n(&record->flags, RECORD_ACCEPTED | RECORD_LOCAL | RECORD_PEER,
			 __ATOMIC_RELEASE);
	return true;
}
