/* This node's records: what they should be, and which of them etcd has yet to be told. */
#include "etcd/own.h"

#include "etcd/keys.h"

enum { BATCH = 64 }; /* etcd takes 128 operations in a transaction */

struct own {
	const struct core *core;
	struct in6_addr host;
	GHashTable *wanted;  /* key -> value */
	GHashTable *changed; /* keys */
	GPtrArray *sent;     /* keys */
	bool warned;
	timer_fn wake;
	void *data;
};

static void touch(struct own *own, const char *key)
{
	g_hash_table_add(own->changed, g_strdup(key));
	own->wake(own->data);
}

/* On another node, any other address of ours may well mean some other machine. */
static bool is_for_others(const struct own *own, const struct address *inside,
			  const struct address *published)
{
	return ip_family(&inside->ip) == ip_family(&own->host) &&
	       (ip_is_any(&published->ip) || ip_equal(&published->ip, &own->host));
}

static void on_entry(const struct address *inside, const struct address *host, void *data)
{
	struct own *own = data;
	g_autofree char *key = g_strconcat(KEYS_PEERS, address_format(inside).text, NULL);

	if (host && is_for_others(own, inside, host)) {
		struct address_text value =
			address_format(&(struct address){ own->host, host->port });

		g_hash_table_insert(own->wanted, g_strdup(key), g_strdup(value.text));
		touch(own, key);
	} else if (g_hash_table_remove(own->wanted, key)) {
		touch(own, key);
	}
}

struct own *own_new(const struct core *core, const struct in6_addr *host, timer_fn changed,
		    void *data)
{
	struct own *own = g_new(struct own, 1);

	*own = (struct own){
		.core = core,
		.host = *host,
		.wanted = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free),
		.changed = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
		.sent = g_ptr_array_new_with_free_func(g_free),
		.wake = changed,
		.data = data,
	};
	core->directory_watch(core->directory, on_entry, own);
	return own;
}

void own_free(struct own *own)
{
	own->core->directory_watch(own->core->directory, NULL, NULL);
	g_hash_table_unref(own->wanted);
	g_hash_table_unref(own->changed);
	g_ptr_array_unref(own->sent);
	g_free(own);
}

bool own_has_changes(const struct own *own)
{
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

char *own_begin_write(struct own *own, gint64 lease)
{
	GString *text = g_string_new("{\"success\":[");
	GHashTableIter iterator;
	void *key;

	g_hash_table_iter_init(&iterator, own->changed);
	while (own->sent->len < BATCH && g_hash_table_iter_next(&iterator, &key, NULL)) {
		if (own->sent->len)
			g_string_append_c(text, ',');
		add_operation(text, key, g_hash_table_lookup(own->wanted, key), lease);
		g_hash_table_iter_steal(&iterator);
		g_ptr_array_add(own->sent, key);
	}
	return g_string_free(g_string_append(text, "]}"), FALSE);
}

void own_end_write(struct own *own, bool written)
{
	for (guint i = 0; !written && i < own->sent->len; i++)
		touch(own, own->sent->pdata[i]);
	g_ptr_array_set_size(own->sent, 0);
}

void own_write_all_again(struct own *own)
{
	GHashTableIter iterator;
	void *key;

	g_hash_table_iter_init(&iterator, own->wanted);
	while (g_hash_table_iter_next(&iterator, &key, NULL))
		touch(own, key);
}

/* To write ours over it would start a fight. We take the key back when it is deleted. */
static void yield(struct own *own, const struct record *record)
{
	g_autofree char *value = printable(record->value, record->value_length);

	own->core->log(own->core->context, own->warned ? B4NS_LOG_DEBUG : B4NS_LOG_WARNING,
		       "etcd: %s is claimed by '%s' too: give each container an address of its own",
		       record->key + strlen(KEYS_PEERS), value);
	own->warned = true;
}

bool own_notice(struct own *own, const struct record *record, gint64 lease)
{
	const char *wanted = g_hash_table_lookup(own->wanted, record->key);
	bool ours = record->value && lease && record->lease == lease;

	if (g_strcmp0(record->value, wanted) == 0)
		return wanted != NULL;
	/* Deleted by another, or a write that we had given up on has come through late. */
	if (!record->value || (ours && g_hash_table_size(own->changed) < MAX_NOTED))
		touch(own, record->key);
	else if (wanted && !ours)
		yield(own, record);
	return ours;
}
