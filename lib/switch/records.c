/*
 * What we must remember about a few sockets, by cookie. close is not trapped, so dead records are
 * swept each time their number has doubled, which is constant time for each.
 */
#include "switch/records.h"

#include <errno.h>

#include "context.h"
#include "peers/directory.h"
#include "store/store.h"
#include "switch/roll.h"
#include "switch/sock.h"

enum { FIRST_SWEEP = 128 };

struct records {
	struct b4ns_container *container;
	int roll;
	GHashTable *by_cookie;
	GHashTable *by_port;
	GPtrArray *unused;
	guint until_sweep; /* records that may be asked for before the next one */
};

static void index_port(struct records *records, struct record *record)
{
	struct b4ns_container *container = records->container;

	g_hash_table_insert(records->by_port, GUINT_TO_POINTER(record->host.port), record);
	if (record->flags & RECORD_SIBLING)
		directory_note_caller(container->context->directory, record->host.port, container);
}

struct records *records_new(struct b4ns_container *container)
{
	struct state *state = container->state;
	int roll = roll_open(container, "records");
	struct records *records;

	if (roll < 0) {
		errno = -roll;
		return NULL;
	}
	records = g_new(struct records, 1);
	*records = (struct records){ container,
				     roll,
				     g_hash_table_new(g_int64_hash, g_int64_equal),
				     g_hash_table_new(NULL, NULL),
				     g_ptr_array_new(),
				     FIRST_SWEEP };
	for (struct record *record = state->records; record < state->records + state->records_used;
	     record++) {
		if (record->cookie)
			g_hash_table_insert(records->by_cookie, &record->cookie, record);
		else
			g_ptr_array_add(records->unused, record);
		if (record->cookie && (record->flags & (RECORD_INSIDE | RECORD_SIBLING)))
			index_port(records, record);
	}
	return records;
}

void records_free(struct records *records)
{
	store_close(records->container->context->store, &records->roll);
	g_hash_table_unref(records->by_cookie);
	g_hash_table_unref(records->by_port);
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
	if (records_find_by_port(records, record->host.port) == record)
		g_hash_table_remove(records->by_port, GUINT_TO_POINTER(record->host.port));
	record->cookie = 0;
	g_ptr_array_add(records->unused, record);
}

static void sweep(struct records *records)
{
	g_autoptr(GArray) alive = roll_call(records->roll);
	GHashTableIter iterator;
	void *value;

	g_hash_table_iter_init(&iterator, records->by_cookie);
	while (alive && g_hash_table_iter_next(&iterator, NULL, &value)) {
		struct record *record = value;

		if ((record->flags & RECORD_LISTENER) || roll_has(alive, record->cookie))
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
	    roll_add(records->roll, fd, cookie) < 0)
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

void records_link_port(struct records *records, struct record *record, int fd)
{
	if (record && sock_get_local(fd, &record->host))
		index_port(records, record);
}

const struct record *records_find_by_port(const struct records *records, uint16_t port)
{
	return g_hash_table_lookup(records->by_port, GUINT_TO_POINTER(port));
}
