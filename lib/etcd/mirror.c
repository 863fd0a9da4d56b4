/*
 * Copies etcd's records into the directory.
 *
 * The watch starts first, from the present, and the records are listed beside it. No request names
 * a revision, so no compaction can overtake a long read. The list may be older than a change that
 * has come meanwhile, so once the watch has spoken of a key, the list no longer counts for it.
 */
#include "etcd/mirror.h"

#include "peers/directory.h"

#define KEYS_SERVICES "bypass4netns/services/" /* VIP:PORT -> IP:PORT,IP:PORT */

enum { MAX_KEY = 128, MAX_VALUE = 8192, MAX_WARNINGS = 10 };

G_STATIC_ASSERT(MAX_VALUE < ANSWER_MAX_STRING / 4 * 3);

void mirror_reset(struct mirror *mirror)
{
	directory_forget_remote(mirror->own->context->directory);
	g_clear_pointer(&mirror->watched, g_hash_table_unref);
	mirror->watched = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
}

void mirror_complete(struct mirror *mirror)
{
	directory_forget_old_services(mirror->own->context->directory);
	g_clear_pointer(&mirror->watched, g_hash_table_unref);
}

/* One spelling for each address, or two keys could stand for one entry. */
static const char *parse_key(const struct etcd_record *record, size_t prefix,
			     struct address *address)
{
	if (record->key_length != strlen(record->key) ||
	    !address_parse(record->key + prefix, address))
		return "the key does not end in IP:PORT";
	if (!g_str_equal(record->key + prefix, address_format(address).text))
		return "the key's address is not in its shortest form, in lower case";
	return NULL;
}

static const char *put_peer(struct directory *directory, const struct address *inside,
			    const char *value)
{
	struct address host;
	bool good = value && address_parse(value, &host);
	const char *refusal = directory_put_remote(directory, inside, good ? &host : NULL);

	return value && !good ? "the value is not IP:PORT" : refusal;
}

static const char *apply(struct mirror *mirror, const struct etcd_record *record)
{
	struct directory *directory = mirror->own->context->directory;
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
	if (!(peer && own_notice(mirror->own, record)) && record->value) {
		if (record->value_length > MAX_VALUE)
			problem = "the value is longer than 8192 bytes";
		else if (record->value_length != strlen(record->value))
			problem = "the value has a NUL byte";
		else
			value = g_strstrip(g_strdup(record->value));
	}
	refusal = (peer ? put_peer : directory_put_service)(directory, &address, value);
	return problem ? problem : refusal;
}

static void take(struct mirror *mirror, const struct etcd_record *record)
{
	const char *problem = apply(mirror, record);
	g_autofree char *key = NULL, *value = NULL;

	if (!problem || !record->value)
		return;
	key = printable(record->key, record->key_length);
	value = printable(record->value, record->value_length);
	mirror->warnings += mirror->warnings <= MAX_WARNINGS;
	context_log(mirror->own->context,
		    mirror->warnings <= MAX_WARNINGS ? B4NS_LOG_WARNING : B4NS_LOG_DEBUG,
		    "etcd: ignoring %s = '%s': %s", key, value, problem);
}

const char *mirror_take_listed(const struct etcd_record *record, void *data)
{
	struct mirror *mirror = data;

	if (!g_hash_table_contains(mirror->watched, record->key))
		take(mirror, record);
	return NULL;
}

const char *mirror_take_change(const struct etcd_record *record, void *data)
{
	struct mirror *mirror = data;

	if (mirror->watched && record->key_length < MAX_KEY &&
	    record->key_length == strlen(record->key)) {
		if (g_hash_table_size(mirror->watched) == MAX_NOTED)
			return "the records change faster than they can be read";
		g_hash_table_add(mirror->watched, g_strdup(record->key));
	}
	take(mirror, record);
	return NULL;
}
