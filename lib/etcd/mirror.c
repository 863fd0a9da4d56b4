/*
 * Copies etcd's records into the directory.
 *
 * The watch starts first, from the present, and the pages are read beside it. No request names a
 * revision, so no compaction can overtake a long read. A page may be older than a change that has
 * come meanwhile, so once the watch has spoken of a key, pages no longer count for it.
 */
#include "etcd/mirror.h"

#include "etcd/keys.h"

enum { PAGE = 256, MAX_VALUE = 8192, MAX_WARNINGS = 10 };

G_STATIC_ASSERT(MAX_VALUE < ANSWER_MAX_STRING / 4 * 3);

struct mirror {
	const struct core *core;
	struct own *own;
	GHashTable *services; /* key -> whether it has been seen since the reset */
	GHashTable *watched;  /* keys; NULL once the copy is complete */
	GBytes *cursor;	      /* the first key of the next page */
	bool advanced;
	unsigned int warnings;
};

struct mirror *mirror_new(const struct core *core, struct own *own)
{
	struct mirror *mirror = g_new0(struct mirror, 1);

	mirror->core = core;
	mirror->own = own;
	mirror->services = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	mirror_reset(mirror);
	return mirror;
}

void mirror_reset(struct mirror *mirror)
{
	GHashTableIter iterator;

	mirror->core->directory_forget_remote(mirror->core->directory);
	g_hash_table_iter_init(&iterator, mirror->services);
	while (g_hash_table_iter_next(&iterator, NULL, NULL))
		g_hash_table_iter_replace(&iterator, GINT_TO_POINTER(false));
	g_clear_pointer(&mirror->watched, g_hash_table_unref);
	mirror->watched = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	g_bytes_unref(mirror->cursor);
	mirror->cursor = g_bytes_new_static(KEYS_FIRST, strlen(KEYS_FIRST));
	mirror->advanced = false;
}

static gboolean drop_if_unseen(void *key, void *seen, void *data)
{
	const struct core *core = ((struct mirror *)data)->core;
	struct address service;

	if (!seen && address_parse((char *)key + strlen(KEYS_SERVICES), &service))
		core->directory_put_service(core->directory, &service, NULL);
	return !seen;
}

static void complete(struct mirror *mirror)
{
	g_hash_table_foreach_remove(mirror->services, drop_if_unseen, mirror);
	g_clear_pointer(&mirror->watched, g_hash_table_unref);
}

void mirror_free(struct mirror *mirror)
{
	mirror_reset(mirror);
	complete(mirror);
	g_hash_table_unref(mirror->services);
	g_bytes_unref(mirror->cursor);
	g_free(mirror);
}

bool mirror_is_complete(const struct mirror *mirror)
{
	return !mirror->watched;
}

static char *format_range(const void *first, size_t length)
{
	g_autofree char *key = g_base64_encode(first, length);
	g_autofree char *end = g_base64_encode((const guchar *)KEYS_END, strlen(KEYS_END));

	return g_strdup_printf("\"key\":\"%s\",\"range_end\":\"%s\"", key, end);
}

char *mirror_watch(void)
{
	g_autofree char *range = format_range(KEYS_FIRST, strlen(KEYS_FIRST));

	return g_strdup_printf("{\"create_request\":{%s}}", range);
}

char *mirror_next_page(const struct mirror *mirror)
{
	g_autofree char *range = format_range(g_bytes_get_data(mirror->cursor, NULL),
					      g_bytes_get_size(mirror->cursor));

	return g_strdup_printf("{%s,\"limit\":%d}", range, PAGE);
}

/* One spelling for each address, or two keys could stand for one entry. */
static const char *parse_key(const struct record *record, size_t prefix, struct address *address)
{
	if (record->key_length != strlen(record->key) ||
	    !address_parse(record->key + prefix, address))
		return "the key does not end in IP:PORT";
	if (!g_str_equal(record->key + prefix, address_format(address).text))
		return "the key's address is not in its shortest form, in lower case";
	return NULL;
}

static const char *put_peer(struct mirror *mirror, const struct address *inside, const char *value)
{
	const struct core *core = mirror->core;
	struct address host;
	bool good = value && address_parse(value, &host);
	const char *refusal =
		core->directory_put_remote(core->directory, inside, good ? &host : NULL);

	return value && !good ? "the value is not IP:PORT" : refusal;
}

static const char *put_service(struct mirror *mirror, const char *key,
			       const struct address *service, const char *value)
{
	const struct core *core = mirror->core;
	const char *problem = core->directory_put_service(core->directory, service, value);

	if (value && !problem)
		g_hash_table_insert(mirror->services, g_strdup(key), GINT_TO_POINTER(true));
	else
		g_hash_table_remove(mirror->services, key);
	return problem;
}

static const char *apply(struct mirror *mirror, const struct record *record, gint64 lease)
{
	bool peer = g_str_has_prefix(record->key, KEYS_PEERS);
	g_autofree char *value = NULL;
	const char *problem, *refusal;
	struct address address;

	/* Other folders are left to later releases. */
	if (!peer && !g_str_has_prefix(record->key, KEYS_SERVICES))
		return NULL;
	problem = parse_key(record, strlen(peer ? KEYS_PEERS : KEYS_SERVICES), &address);
	if (problem)
		return problem;
	/* The directory has better than a copy of this node's own. */
	if (!(peer && own_notice(mirror->own, record, lease)) && record->value) {
		if (record->value_length > MAX_VALUE)
			problem = "the value is longer than 8192 bytes";
		else if (record->value_length != strlen(record->value))
			problem = "the value has a NUL byte";
		else
			value = g_strstrip(g_strdup(record->value));
	}
	refusal = peer ? put_peer(mirror, &address, value) :
			 put_service(mirror, record->key, &address, value);
	return problem ? problem : refusal;
}

static void take(struct mirror *mirror, const struct record *record, gint64 lease)
{
	const char *problem = apply(mirror, record, lease);
	g_autofree char *key = NULL, *value = NULL;

	if (!problem || !record->value)
		return;
	key = printable(record->key, record->key_length);
	value = printable(record->value, record->value_length);
	mirror->warnings += mirror->warnings <= MAX_WARNINGS;
	mirror->core->log(mirror->core->context,
			  mirror->warnings <= MAX_WARNINGS ? B4NS_LOG_WARNING : B4NS_LOG_DEBUG,
			  "etcd: ignoring %s = '%s': %s", key, value, problem);
}

/* A long key may have been cut, so then step past all that begin as it does. */
static GBytes *key_after(const struct record *record)
{
	size_t length = MAX_KEY;
	guint8 *next;

	if (record->key_length < MAX_KEY)
		return g_bytes_new(record->key, record->key_length + 1);
	next = g_memdup2(record->key, length);
	while (length > 1 && next[length - 1] == UINT8_MAX)
		length--;
	next[length - 1]++;
	return g_bytes_new_take(next, length);
}

static bool is_plain(const struct record *record)
{
	return record->key_length < MAX_KEY && record->key_length == strlen(record->key);
}

const char *mirror_take_listed(struct mirror *mirror, const struct record *record, gint64 lease)
{
	g_autoptr(GBytes) next = key_after(record);

	if (mirror_is_complete(mirror))
		return "it has answered twice";
	if (g_bytes_compare(next, mirror->cursor) > 0) {
		g_bytes_unref(mirror->cursor);
		mirror->cursor = g_steal_pointer(&next);
		mirror->advanced = true;
	}
	if (!g_hash_table_contains(mirror->watched, record->key))
		take(mirror, record, lease);
	return NULL;
}

const char *mirror_end_page(struct mirror *mirror, bool more)
{
	if (more && !mirror->advanced)
		return "its list of records does not advance";
	mirror->advanced = false;
	if (!more)
		complete(mirror);
	return NULL;
}

const char *mirror_take_change(struct mirror *mirror, const struct record *record, gint64 lease)
{
	if (mirror->watched && is_plain(record)) {
		if (g_hash_table_size(mirror->watched) == MAX_NOTED)
			return "the records change faster than they can be read";
		g_hash_table_add(mirror->watched, g_strdup(record->key));
	}
	take(mirror, record, lease);
	return NULL;
}
