/*
 * Changing a config. A change is made ready beside it, ports and all, and then put in at once. So
 * one that fails changes nothing, and the containers' threads hardly wait for one that is slow.
 */
#include <errno.h>
#include <sys/resource.h>

#include "api/life.h"
#include "model/config.h"
#include "ports/publish.h"
#include "sys/callback.h"

struct change {
	struct b4ns_config *config;
	struct settings added;
	bool replaces;	       /* all the config's own settings go */
	GHashTable *withdrawn; /* or these struct port do */
};

/* A config whose ports another may publish too. */
struct lender {
	struct b4ns_config *config;
	bool may_remap;
};

static void clear_lender(void *lender)
{
	b4ns_config_unref(((struct lender *)lender)->config);
}

struct b4ns_config *b4ns_config_new(struct b4ns_context *context, struct b4ns_config *parent)
{
	struct b4ns_config *config = g_new0(struct b4ns_config, 1);

	g_ref_count_init(&config->references);
	config->context = context;
	config->parent = parent ? b4ns_config_ref(parent) : NULL;
	settings_init(&config->own);
	config->lenders = g_array_new(FALSE, FALSE, sizeof(struct lender));
	g_array_set_clear_func(config->lenders, clear_lender);
	return config;
}

struct b4ns_config *b4ns_config_ref(struct b4ns_config *config)
{
	g_ref_count_inc(&config->references);
	return config;
}

void b4ns_config_unref(struct b4ns_config *config)
{
	while (config && g_ref_count_dec(&config->references)) {
		struct b4ns_config *parent = config->parent;

		settings_clear(&config->own);
		g_array_unref(config->lenders);
		g_free(config->error);
		g_free(config);
		config = parent;
	}
}

const char *b4ns_config_get_error(const struct b4ns_config *config)
{
	return config->error ? config->error : "";
}

/* Takes the message. Returns error, or 0 if there is no message. */
static int fail(struct b4ns_config *config, int error, char *message)
{
	if (!message)
		return 0;
	g_free(config->error);
	config->error = message;
	return error;
}

static bool descends_from(const struct b4ns_config *config, const struct b4ns_config *ancestor)
{
	while (config && config != ancestor)
		config = config->parent;
	return config != NULL;
}

/* With settles_rules, the embedder has seen to the rules that a resumed container lacks. */
static void tell_containers(const struct b4ns_config *config, const struct settings *added,
			    bool settles_rules)
{
	const GPtrArray *containers = config->context->containers;

	for (guint i = 0; i < containers->len; i++) {
		struct b4ns_container *container = containers->pdata[i];

		if (!descends_from(container->config, config))
			continue;
		if (settles_rules)
			container->lacks_rules = false;
		life_config_changed(container, config, added);
	}
}

int b4ns_config_set_parent(struct b4ns_config *config, struct b4ns_config *parent)
{
	struct b4ns_config *before = config->parent;

	if (parent && parent->context != config->context)
		return fail(config, -EINVAL, g_strdup("the parent is of another context"));
	if (descends_from(parent, config))
		return fail(config, -ELOOP, g_strdup("a config cannot descend from itself"));
	pthread_rwlock_wrlock(&config->context->configs_lock);
	config->parent = parent ? b4ns_config_ref(parent) : NULL;
	pthread_rwlock_unlock(&config->context->configs_lock);

	life_pass_on_ports(config->context, NULL);
	tell_containers(config, NULL, true);
	b4ns_config_unref(before);
	return 0;
}

void b4ns_config_set_policy(struct b4ns_config *config, b4ns_policy_fn policy, void *data)
{
	pthread_rwlock_wrlock(&config->context->configs_lock);
	config->policy = (struct policy){ policy, data };
	pthread_rwlock_unlock(&config->context->configs_lock);
	tell_containers(config, NULL, true);
}

void b4ns_config_share_ports(struct b4ns_config *config, struct b4ns_config *other, bool may_remap)
{
	if (!other)
		g_array_set_size(config->lenders, 0);
	else if (other != config)
		g_array_append_val(config->lenders,
				   ((struct lender){ b4ns_config_ref(other), may_remap }));
}

static struct port *find_lent(const struct b4ns_config *config, const struct mapping *mapping)
{
	for (guint i = 0; i < config->lenders->len; i++) {
		const struct lender *lender = &g_array_index(config->lenders, struct lender, i);
		struct port *port = settings_find_port(&lender->config->own, mapping);

		if (port && (lender->may_remap || mapping_equal(&port->mapping, mapping)))
			return port;
	}
	return NULL;
}

/*
 * A socket of ours may be in the way: a copy that lingers, or a listener that has outlived its
 * port. Its container may have the port again. Another may if that one has lost its network, as
 * when Podman makes a pod's network anew before it restarts the members; the port passes on at its
 * end.
 */
static int reserve(struct b4ns_config *config, const struct mapping *mapping, struct port **port)
{
	struct b4ns_context *context = config->context;
	int result = port_reserve(context, mapping, false, port);

	if (result != -EADDRINUSE || port_table_overlaps(context->ports, mapping))
		return result;
	if (port_table_just_released(context->ports, mapping))
		return port_reserve(context, mapping, true, port);
	for (guint i = 0; result < 0 && i < context->containers->len; i++) {
		struct b4ns_container *container = context->containers->pdata[i];
		auto_unlock lock = NULL;

		if (life_enter(container, &lock) == 0 && publish_is_held(container, mapping) &&
		    (descends_from(container->config, config) || publish_is_cut_off(container)) &&
		    (result = port_reserve(context, mapping, true, port)) == 0)
			port_take(*port, container);
	}
	return result;
}

static int add_port(struct change *change, const struct mapping *mapping)
{
	struct b4ns_config *config = change->config;
	struct port *old = settings_find_port(&config->own, mapping), *port;
	struct port *same = settings_find_port(&change->added, mapping);
	int result = 0;

	if (!same && old && !change->replaces && !g_hash_table_contains(change->withdrawn, old))
		same = old;
	if (same)
		return mapping_equal(&same->mapping, mapping) ? 0 : -EADDRINUSE;
	old = old ? old : find_lent(config, mapping);
	if (old && !mapping_equal(&old->mapping, mapping) && life_holds_port(old))
		return -EBUSY;
	if (old)
		port = port_inherit(old, mapping);
	else
		result = reserve(config, mapping, &port);
	if (result == 0)
		settings_add_port(&change->added, port);
	return result;
}

static bool ignores_ports(const struct change *change)
{
	const struct b4ns_config *rest = change->replaces ? change->config->parent : change->config;
	int own = change->added.choices[CHOICE_IGNORE_BIND];

	return own == INHERITED ? rest && config_choice(rest, CHOICE_IGNORE_BIND) : own;
}

static int add_ports(struct change *change, const GArray *mappings)
{
	struct rlimit limit;

	if (!mappings->len || ignores_ports(change))
		return 0;
	/* Finding this out by trying would take seconds. */
	if (getrlimit(RLIMIT_NOFILE, &limit) == 0 && mappings->len > limit.rlim_cur)
		return fail(change->config, -EMFILE,
			    port_explain(&g_array_index(mappings, struct mapping, limit.rlim_cur),
					 EMFILE));
	for (guint i = 0; i < mappings->len; i++) {
		const struct mapping *mapping = &g_array_index(mappings, struct mapping, i);
		int result = add_port(change, mapping);

		if (result < 0)
			return fail(change->config, result, port_explain(mapping, -result));
	}
	return 0;
}

static int prepare(struct change *change, const char *const *settings, size_t *failed)
{
	g_autoptr(GArray) mappings = g_array_new(FALSE, FALSE, sizeof(struct mapping));
	g_auto(settings_t) nothing;
	int result = 0;

	settings_init(&nothing);
	for (size_t pair = 0; result == 0 && settings[2 * pair]; pair++) {
		result = fail(change->config, -EINVAL,
			      settings_parse(&change->added,
					     change->replaces ? &nothing : &change->config->own,
					     g_array_set_size(mappings, 0), settings[2 * pair],
					     settings[2 * pair + 1]));
		if (result == 0)
			result = add_ports(change, mappings);
		if (result < 0 && failed)
			*failed = pair;
	}
	return result;
}

/* What goes is left in the change, to be let go without the lock. */
static void commit(struct change *change)
{
	struct b4ns_config *config = change->config;
	bool removes = g_hash_table_size(change->withdrawn);
	struct settings before = config->own;

	pthread_rwlock_wrlock(&config->context->configs_lock);
	if (change->replaces) {
		config->own = change->added;
		change->added = before;
	} else {
		if (removes)
			settings_remove_ports(&config->own, change->withdrawn);
		settings_merge(&config->own, &change->added);
	}
	pthread_rwlock_unlock(&config->context->configs_lock);
	tell_containers(config, change->replaces || removes ? NULL : &change->added, false);
	if (change->replaces || removes)
		life_pass_on_ports(config->context, NULL);
}

static int parse_ports(struct b4ns_config *config, const char *ports, GArray *mappings)
{
	return fail(config, -EINVAL, settings_parse(NULL, NULL, mappings, "publish", ports));
}

static int find_withdrawn(struct change *change, const char *ports, bool must_exist)
{
	g_autoptr(GArray) mappings = g_array_new(FALSE, FALSE, sizeof(struct mapping));
	int result = parse_ports(change->config, ports, mappings);

	for (guint i = 0; result == 0 && i < mappings->len; i++) {
		const struct mapping *mapping = &g_array_index(mappings, struct mapping, i);
		struct port *port = settings_find_port(&change->config->own, mapping);
		g_autofree char *text = NULL;

		if (port && mapping_equal(&port->mapping, mapping)) {
			g_hash_table_add(change->withdrawn, port_ref(port));
		} else if (must_exist) {
			text = mapping_format(mapping);
			result = fail(
				change->config, -ENOENT,
				g_strdup_printf("cannot unpublish %s: it is not published", text));
		}
	}
	return result;
}

enum way { ADD, ADD_AFTER_UNPUBLISHING, REPLACE };

static int change(struct b4ns_config *config, enum way way, const char *withdrawn,
		  const char *const *settings, size_t *failed)
{
	g_autoptr(GHashTable) ports =
		g_hash_table_new_full(NULL, NULL, (GDestroyNotify)port_unref, NULL);
	struct change change = { config, .replaces = way == REPLACE, .withdrawn = ports };
	int result =
		withdrawn ? find_withdrawn(&change, withdrawn, way == ADD_AFTER_UNPUBLISHING) : 0;

	settings_init(&change.added);
	if (result == 0)
		result = prepare(&change, settings, failed);
	if (result == 0)
		commit(&change);
	settings_clear(&change.added);
	return result;
}

int b4ns_config_replace(struct b4ns_config *config, const char *const *settings, size_t *failed)
{
	return change(config, REPLACE, NULL, settings, failed);
}

int b4ns_config_update(struct b4ns_config *config, const char *withdrawn,
		       const char *const *settings, size_t *failed)
{
	return change(config, ADD, withdrawn, settings, failed);
}

int b4ns_config_unpublish(struct b4ns_config *config, const char *ports)
{
	return change(config, ADD_AFTER_UNPUBLISHING, ports, (const char *[]){ NULL }, NULL);
}

int b4ns_config_set(struct b4ns_config *config, const char *key, const char *value)
{
	return change(config, ADD, NULL, (const char *[]){ key, value, NULL }, NULL);
}

int b4ns_config_publish(struct b4ns_config *config, const char *ports)
{
	return b4ns_config_set(config, "publish", ports);
}

int b4ns_config_ignore(struct b4ns_config *config, const char *subnets)
{
	return b4ns_config_set(config, "ignore", subnets);
}

void b4ns_config_set_ignore_bind(struct b4ns_config *config, bool ignore)
{
	b4ns_config_set(config, "ignore-bind", ignore ? "true" : "false");
}

void b4ns_config_set_strict(struct b4ns_config *config, enum b4ns_strict strict)
{
	b4ns_config_set(config, "strict",
			strict == B4NS_STRICT_AUTO  ? "auto" :
			strict == B4NS_STRICT_NEVER ? "never" :
						      "always");
}

void b4ns_config_set_switching(struct b4ns_config *config, bool on)
{
	b4ns_config_set(config, "switch", on ? "true" : "false");
}

int b4ns_config_parse_ports(struct b4ns_config *config, const char *ports, b4ns_port_fn visit,
			    void *data)
{
	g_autoptr(GArray) mappings = g_array_new(FALSE, FALSE, sizeof(struct mapping));
	int result = parse_ports(config, ports, mappings);

	for (guint i = 0; result == 0 && i < mappings->len; i++) {
		g_autofree char *text = mapping_format(&g_array_index(mappings, struct mapping, i));

		CALL_BACK(visit(text, data));
	}
	return result;
}

int b4ns_config_get_port(const struct b4ns_config *config, size_t index,
			 struct sockaddr_storage *host, uint16_t *container_port)
{
	const struct port *port;

	if (index >= config->own.ports->len)
		return -ENOENT;
	port = config->own.ports->pdata[index];
	address_export(&port->mapping.host, host);
	*container_port = port->mapping.container_port;
	return port->mapping.udp ? IPPROTO_UDP : 0;
}
