/* This node's records: what they should be, and which of them etcd has yet to be told. */
#include "etcd/own.h"

#include "peers/directory.h"

enum { BATCH = 64 }; /* etcd takes 128 operations in a transaction */

static GHashTable *new_records(void)
{
	return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
}

void own_init(struct own *own, struct b4ns_context *context, const struct in6_addr *host)
{
	*own = (struct own){ context, *host, .wanted = new_records() };
	own->changed = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
}

void own_clear(struct own *own)
{
	g_hash_table_unref(own->wanted);
	g_hash_table_unref(own->changed);
}

static void touch(struct own *own, const char *key)
{
	g_hash_table_insert(own->changed, g_strdup(key), NULL);
}

/* Touches each of these records that is not the same among the others, which may be NULL. */
static void touch_unlike(struct own *own, GHashTable *records, GHashTable *others)
{
	GHashTableIter iterator;
	void *key, *value;

	g_hash_table_iter_init(&iterator, records);
	while (g_hash_table_iter_next(&iterator, &key, &value))
		if (!others || g_strcmp0(value, g_hash_table_lookup(others, key)) != 0)
			touch(own, key);
}

void own_write_all_again(struct own *own)
{
	touch_unlike(own, own->wanted, NULL);
}

static void want(const struct address *inside, const struct address *published, void *data)
{
	struct own *own = data;

	/* On another node, any other address of ours may well mean some other machine. */
	if (ip_family(&inside->ip) == ip_family(&own->host) &&
	    (ip_is_any(&published->ip) || ip_equal(&published->ip, &own->host)))
		g_hash_table_insert(
			own->wanted, g_strconcat(KEYS_PEERS, address_format(inside).text, NULL),
			g_strdup(address_format(&(struct address){ own->host, published->port })
					 .text));
}

bool own_has_changes(struct own *own)
{
	if (directory_take_change(own->context->directory)) {
		g_autoptr(GHashTable) before = own->wanted;

		own->wanted = new_records();
		directory_list_local(own->context->directory, want, own);
		touch_unlike(own, before, own->wanted);
		touch_unlike(own, own->wanted, before);
	}
	return g_hash_table_size(own->changed) > 0;
}

static void add_operation(GString *text, const char *plain_key, const char *plain_value,
			  gint64 lease)
{
	g_autofree char *key = g_base64_encode((const guchar *)plain_key, strlen(plain_key));
	g_autofree char *value = NULL;

	if (!plain_value) {
		/* Only while it is ours: the address may have moved to another node. */
		g_string_append_printf(
			text,
			"{\"request_txn\":{\"compare\":[{\"key\":\"%s\",\"target\":\"LEASE\","
			"\"lease\":\"%" G_GINT64_FORMAT "\"}],"
			"\"success\":[{\"request_delete_range\":{\"key\":\"%s\"}}]}}",
			key, lease, key);
		return;
	}
	value = g_base64_encode((const guchar *)plain_value, strlen(plain_value));
	g_string_append_printf(text,
			       "{\"request_put\":{\"key\":\"%s\",\"value\":\"%s\","
			       "\"lease\":\"%" G_GINT64_FORMAT "\"}}",
			       key, value, lease);
}

char *own_begin_write(struct own *own)
{
	GString *text = g_string_new("{\"success\":[");
	GHashTableIter iterator;
	void *key;

	own->writes++;
	g_hash_table_iter_init(&iterator, own->changed);
	for (int i = 0; i < BATCH && g_hash_table_iter_next(&iterator, &key, NULL); i++) {
		g_string_append(text, i ? "," : "");
		add_operation(text, key, g_hash_table_lookup(own->wanted, key), own->lease);
		g_hash_table_iter_replace(&iterator, GUINT_TO_POINTER(own->writes));
	}
	return g_string_free(g_string_append(text, "]}"), FALSE);
}

static gboolean is_of_write(G_GNUC_UNUSED void *key, void *its_write, void *write)
{
	return its_write == write;
}

void own_end_write(struct own *own)
{
	g_hash_table_foreach_remove(own->changed, is_of_write, GUINT_TO_POINTER(own->writes));
}

/* To write ours over it would start a fight. We take the key back when it is deleted. */
static void yield(struct own *own, const struct etcd_record *record)
{
	g_autofree char *value = printable(record->value, record->value_length);

	context_log(own->context, own->warned ? B4NS_LOG_DEBUG : B4NS_LOG_WARNING,
		    "etcd: %s is claimed by '%s' too: give each container an address of its own",
		    record->key + strlen(KEYS_PEERS), value);
	own->warned = true;
}

bool own_notice(struct own *own, const struct etcd_record *record)
{
	const char *wanted = g_hash_table_lookup(own->wanted, record->key);
	bool ours = record->value && own->lease && record->lease == own->lease;

	if (g_strcmp0(record->value, wanted) == 0)
		return wanted != NULL;
	/* Deleted by another, or a write that we had given up on has come through late. */
	if (!record->value || (ours && g_hash_table_size(own->changed) < MAX_NOTED))
		touch(own, record->key);
	else if (wanted && !ours)
		yield(own, record);
	return ours;
}
