/*
 * Podman restarts a pod by making its network and ports anew first, and only then restarting the
 * members. A member's switched listener keeps its host port until then, and we cannot take that
 * from the program. So such a port does not count as being in use: it is published once it is free.
 */
#include "deferred.h"

#include "loop.h"
#include "ports.h"

#define MEMBER "deferredPorts" /* of a record */

enum { RETRY_US = 250 * 1000 };

struct deferred {
	struct daemon *daemon;
	GHashTable *left_over; /* a port -> the container that has lost it, but still runs */
	GSource *timer;
};

static void on_time(void *data)
{
	deferred_catch_up(data);
}

struct deferred *deferred_new(struct daemon *daemon)
{
	struct deferred *deferred = g_new(struct deferred, 1);

	deferred->daemon = daemon;
	deferred->left_over = g_hash_table_new_full(g_str_hash, g_str_equal, g_free,
						    (GDestroyNotify)b4ns_container_unref);
	deferred->timer = loop_watch(-1, on_time, deferred);
	return deferred;
}

void deferred_free(struct deferred *deferred)
{
	loop_unwatch(&deferred->timer);
	g_hash_table_unref(deferred->left_over);
	g_free(deferred);
}

static bool has_switched_port(struct b4ns_container *container)
{
	struct sockaddr_storage host;
	int state = 0, protocol;
	uint16_t port;

	for (size_t i = 0; state >= 0 && state != B4NS_PORT_SWITCHED; i++)
		state = b4ns_container_get_port(container, i, &host, &port, &protocol);
	return state >= 0;
}

void deferred_note_end(const struct registration *registration)
{
	if (!registration->container || !has_switched_port(registration->container))
		return;
	for (guint i = 0; i < registration->ports->len; i++)
		g_hash_table_insert(registration->daemon->deferred->left_over,
				    g_strdup(registration->ports->pdata[i]),
				    b4ns_container_ref(registration->container));
}

static void add_setting(JsonArray *settings, const char *key, const char *value)
{
	json_array_add_string_element(settings, key);
	json_array_add_string_element(settings, value);
}

bool deferred_set_aside(struct registration *registration)
{
	g_autoptr(JsonArray) settings = json_array_new(), later = json_array_new();

	for (void **pair = registration->words->pdata; *pair; pair += 2)
		if (!g_str_equal(pair[0], "publish"))
			add_setting(settings, pair[0], pair[1]);
	for (guint i = 0; i < registration->ports->len; i++) {
		const char *port = registration->ports->pdata[i];

		if (g_hash_table_contains(registration->daemon->deferred->left_over, port))
			json_array_add_string_element(later, port);
		else
			add_setting(settings, "publish", port);
	}
	if (!json_array_get_length(later))
		return false;
	json_object_set_array_member(registration->record, MEMBER, g_steal_pointer(&later));
	json_object_set_array_member(registration->record, "settings", g_steal_pointer(&settings));
	g_hash_table_remove_all(registration->secured);
	return registration_read_settings(registration, NULL);
}

/* Returns whether any port is still waiting. */
static bool publish_free_ports(struct registration *registration)
{
	JsonArray *later = json_get_list(registration->record, MEMBER, G_TYPE_STRING);
	guint before = json_list_length(later);
	struct b4ns_config *config = before && registration->container ?
					     b4ns_container_get_config(registration->container) :
					     NULL;

	for (guint i = before; config && i-- > 0;) {
		const char *port = json_array_get_string_element(later, i);

		if (b4ns_config_publish(config, port) < 0)
			continue;
		add_setting(json_object_get_array_member(registration->record, "settings"),
			    "publish", port);
		json_array_remove_element(later, i);
	}
	if (json_list_length(later) < before) {
		registration_read_settings(registration, NULL);
		ports_count_as_published(registration);
		registration_save(registration);
	}
	return json_list_length(later) > 0;
}

static gboolean has_ended(G_GNUC_UNUSED void *port, void *container, G_GNUC_UNUSED void *data)
{
	return !b4ns_container_is_attached(container);
}

void deferred_catch_up(struct deferred *deferred)
{
	const GPtrArray *all = deferred->daemon->registrations;
	bool waits = false;

	g_hash_table_foreach_remove(deferred->left_over, has_ended, NULL);
	for (guint i = 0; i < all->len; i++)
		waits |= publish_free_ports(all->pdata[i]);
	loop_wait(deferred->timer, 0, waits ? g_get_monotonic_time() + RETRY_US : 0);
}
