/*
 * Registrations' ports. The library counts the configs that have a port, so one moves from a
 * waiting registration to its container, or from an old registration to a new one, without being
 * let go.
 */
#include "ports.h"

bool ports_are_shared(const struct registration *a, const struct registration *b)
{
	gint64 netns = json_get_number(a->record, "netns");

	return g_str_equal(a->id, b->id) || (netns && netns == json_get_number(b->record, "netns"));
}

void ports_borrow(struct b4ns_config *config, const struct registration *registration,
		  const struct registration *old)
{
	const GPtrArray *all = registration->daemon->registrations;

	for (guint i = 0; i < all->len; i++) {
		const struct registration *other = all->pdata[i];

		if (other->config && (other == old || ports_are_shared(registration, other)))
			b4ns_config_share_ports(config, other->config, other == old);
	}
}

static bool change(struct b4ns_config *config, const char *withdrawn,
		   const struct registration *registration, const struct registration *old,
		   GError **error)
{
	int result;

	ports_borrow(config, registration, old);
	result = b4ns_config_update(config, withdrawn,
				    b4ns_oci_settings_list(registration->settings), NULL);
	b4ns_config_share_ports(config, NULL, false);
	return result >= 0 || fail_with(error, -result, "%s", b4ns_config_get_error(config));
}

bool ports_reserve(struct registration *registration, const struct registration *old,
		   GError **error)
{
	const struct daemon *daemon = registration->daemon;
	struct b4ns_config *config = b4ns_config_new(daemon->context, daemon->config);
	bool reserved = change(config, NULL, registration, old, error);

	b4ns_config_unref(registration->config);
	registration->config = config;
	return reserved;
}

static void add_port(const char *port, void *set)
{
	g_hash_table_add(set, g_strdup(port));
}

static void remove_port(const char *port, void *set)
{
	g_hash_table_remove(set, port);
}

static void visit_ports(const struct registration *registration, b4ns_port_fn visit, void *data)
{
	for (const char *const *pair = b4ns_oci_settings_list(registration->settings); *pair;
	     pair += 2)
		if (g_str_equal(pair[0], "publish"))
			b4ns_config_parse_ports(registration->config, pair[1], visit, data);
}

/* Those that no other registration of its container has, however it spells them; or NULL. */
static char *list_unshared(const struct registration *registration)
{
	g_autoptr(GHashTable) set = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	const GPtrArray *all = registration->daemon->registrations;
	g_autofree GStrv ports = NULL;

	visit_ports(registration, add_port, set);
	for (guint i = 0; i < all->len; i++) {
		const struct registration *other = all->pdata[i];

		if (other != registration && other->container == registration->container)
			visit_ports(other, remove_port, set);
	}
	ports = (GStrv)g_hash_table_get_keys_as_array(set, NULL);
	return *ports ? g_strjoinv(",", ports) : NULL;
}

bool ports_publish(const struct registration *registration, struct b4ns_container *container,
		   const struct registration *old, GError **error)
{
	g_autofree char *withdrawn = old && old->container == container ? list_unshared(old) : NULL;

	return change(b4ns_container_get_config(container), withdrawn, registration, old, error);
}

void ports_withdraw(const struct registration *registration)
{
	g_autofree char *ports = registration->container ? list_unshared(registration) : NULL;

	if (ports)
		b4ns_config_update(registration->config, ports, PATH(NULL), NULL);
}
