/* Registrations' ports. Several for one container may have the same port, however they spell it. */
#include "ports.h"

enum { LINGER_US = 250 * 1000, RETRY_US = 2000 };

static gint64 last_release;

/*
 * A helper that the library has just forked has a copy of every socket for a moment, so a port that
 * we have let go of may not be free yet. Waits a little if that may be why a change failed.
 */
static bool should_retry(int result)
{
	if (result != -EADDRINUSE || g_get_monotonic_time() > last_release + LINGER_US)
		return false;
	g_usleep(RETRY_US);
	return true;
}

bool ports_are_shared(const struct registration *a, const struct registration *b)
{
	gint64 netns = json_get_number(a->record, "netns");

	if (a->container && b->container)
		return a->container == b->container;
	return g_str_equal(a->id, b->id) || (netns && netns == json_get_number(b->record, "netns"));
}

/* Those of its ports that nobody has for the same container, not counting `except`. */
static GPtrArray *list_unshared(const struct registration *registration,
				const struct registration *except)
{
	const GPtrArray *all = registration->daemon->registrations;
	g_autoptr(GPtrArray) others = g_ptr_array_new();
	GPtrArray *unshared = g_ptr_array_new();

	for (guint i = 0; i < all->len; i++) {
		struct registration *other = all->pdata[i];

		if (other != registration && other != except &&
		    (other->container || !registration->container) &&
		    ports_are_shared(registration, other))
			g_ptr_array_add(others, other->secured);
	}
	for (guint i = 0; i < registration->ports->len; i++) {
		bool shared = false;

		for (guint k = 0; k < others->len && !shared; k++)
			shared = g_hash_table_contains(others->pdata[k],
						       registration->ports->pdata[i]);
		if (!shared)
			g_ptr_array_add(unshared, registration->ports->pdata[i]);
	}
	return unshared;
}

/* As the library takes them; NULL for none. */
static char *join(const GPtrArray *ports)
{
	GString *text = g_string_new(NULL);

	for (guint i = 0; i < ports->len; i++)
		g_string_append(i ? g_string_append_c(text, ',') : text, ports->pdata[i]);
	return g_string_free(text, !ports->len);
}

static void secure(struct registration *registration, const GPtrArray *ports)
{
	g_hash_table_remove_all(registration->secured);
	for (guint i = 0; i < ports->len; i++)
		g_hash_table_add(registration->secured, ports->pdata[i]);
}

void ports_count_as_published(struct registration *registration)
{
	secure(registration, registration->ports);
}

static bool check(int result, const struct b4ns_config *config, GError **error)
{
	return result >= 0 || fail_with(error, -result, "%s", b4ns_config_get_error(config));
}

bool ports_reserve(struct registration *registration, const struct registration *old,
		   GError **error)
{
	const struct daemon *daemon = registration->daemon;
	g_autoptr(GPtrArray) ports = list_unshared(registration, old);
	g_autoptr(GPtrArray) ignores = registration_list_values(registration, "ignore-bind");
	g_autofree char *list = join(ports);
	const char *words[] = { "ignore-bind", ignores->len ? ignores->pdata[ignores->len - 1] : "",
				list ? "publish" : NULL, list, NULL };
	size_t failed;
	int result;

	/* In one config, a port passes from the old to the new without being let go. */
	if (!registration->config)
		registration->config = old && old->config && !old->container ?
					       b4ns_config_ref(old->config) :
					       b4ns_config_new(daemon->context, daemon->config);
	do
		result = b4ns_config_replace(registration->config, words + (ignores->len ? 0 : 2),
					     &failed);
	while (should_retry(result));
	if (!check(result, registration->config, error))
		return false;
	secure(registration, ports);
	return true;
}

bool ports_publish(struct registration *registration, struct b4ns_config *config,
		   const struct registration *old, GError **error)
{
	g_autoptr(GPtrArray) outgoing = old ? list_unshared(old, NULL) : g_ptr_array_new();
	g_autofree char *withdrawn = join(outgoing);
	const char *const *words = (const char *const *)registration->words->pdata;
	size_t failed;
	int result;

	do
		result = b4ns_config_update(config, withdrawn, words, &failed);
	while (should_retry(result));
	return check(result, config, error);
}

/* "8080/tcp" for "192.0.2.1:8080:80/tcp". */
static char *name_host_port(const char *port)
{
	const char *end = strrchr(port, ':'), *start = end;

	while (start > port && start[-1] != ':')
		start--;
	return g_strdup_printf("%.*s%s", (int)(end - start), start, strrchr(port, '/'));
}

bool ports_check_rest(const struct registration *registration, const GPtrArray *rivals,
		      const struct b4ns_container *container, GError **error)
{
	const GPtrArray *all = registration->daemon->registrations;
	g_autoptr(GHashTable) ours = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	struct b4ns_config *trial = b4ns_config_new(registration->daemon->context, NULL);
	g_autoptr(GPtrArray) rest = g_ptr_array_new();
	g_autofree char *list = NULL;
	bool good;

	for (guint i = 0; i < all->len; i++) {
		const struct registration *each = all->pdata[i];
		bool counts = g_ptr_array_find((GPtrArray *)rivals, each, NULL) ||
			      (container && each->container == container);

		for (guint k = 0; counts && k < each->ports->len; k++)
			g_hash_table_add(ours, name_host_port(each->ports->pdata[k]));
	}
	for (guint i = 0; i < registration->ports->len; i++) {
		g_autofree char *name = name_host_port(registration->ports->pdata[i]);

		if (!g_hash_table_contains(ours, name))
			g_ptr_array_add(rest, registration->ports->pdata[i]);
	}
	list = join(rest);
	good = !list || check(b4ns_config_publish(trial, list), trial, error);
	b4ns_config_unref(trial);
	return good;
}

static void change(struct registration *registration, bool publish)
{
	struct b4ns_config *config = b4ns_container_get_config(registration->container);
	g_autoptr(GPtrArray) ports = list_unshared(registration, NULL);
	g_autofree char *list = join(ports);
	size_t failed;

	if (!config || !list)
		return;
	if (!publish)
		b4ns_config_update(config, list, PATH(NULL), &failed);
	while (publish && should_retry(b4ns_config_publish(config, list)))
		;
}

void ports_release(struct registration *registration)
{
	if (registration->container)
		change(registration, false);
	else
		g_clear_pointer(&registration->config, b4ns_config_unref);
	if (g_hash_table_size(registration->secured))
		last_release = g_get_monotonic_time();
	g_hash_table_remove_all(registration->secured);
}

void ports_recover(struct registration *registration)
{
	if (registration->container) {
		change(registration, true);
		ports_count_as_published(registration);
	} else {
		ports_reserve(registration, NULL, NULL);
	}
}
