/* Configuration: published ports, ignored subnets and modes, in layers. */
#include "config.h"

#include <errno.h>

#include "container.h"
#include "context.h"
#include "peers/port.h"
#include "peers/publish.h"

enum { INHERITED = -1 };

static const struct {
	const char *key;
	const char *values[4]; /* a value's index is its meaning */
	int fallback;
} choices[CHOICE_COUNT] = {
	[CHOICE_IGNORE_BIND] = { "ignore-bind", { "false", "true" }, false },
	[CHOICE_STRICT] = { "strict", { "auto", "always", "never" }, B4NS_STRICT_AUTO },
	[CHOICE_SWITCHING] = { "switch", { "false", "true" }, true },
};

struct b4ns_config *b4ns_config_new(struct b4ns_context *context, struct b4ns_config *parent)
{
	struct b4ns_config *config = g_new0(struct b4ns_config, 1);

	g_ref_count_init(&config->references);
	config->context = context;
	config->parent = parent ? b4ns_config_ref(parent) : NULL;
	config->ports = g_ptr_array_new_with_free_func((GDestroyNotify)port_free);
	config->ignored = g_array_new(FALSE, FALSE, sizeof(struct subnet));
	for (enum choice choice = 0; choice < CHOICE_COUNT; choice++)
		config->choices[choice] = INHERITED;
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

		g_ptr_array_unref(config->ports);
		g_array_unref(config->ignored);
		g_free(config->error);
		g_free(config);
		config = parent;
	}
}

const char *b4ns_config_get_error(const struct b4ns_config *config)
{
	return config->error ? config->error : "";
}

G_GNUC_PRINTF(3, 4)
static int fail(struct b4ns_config *config, int error, const char *format, ...)
{
	va_list arguments;

	g_free(config->error);
	va_start(arguments, format);
	config->error = g_strdup_vprintf(format, arguments);
	va_end(arguments);
	return error;
}

static int changed(const struct b4ns_config *config)
{
	const GPtrArray *containers = config->context->containers;

	for (guint i = 0; i < containers->len; i++) {
		struct b4ns_container *container = containers->pdata[i];

		for (const struct b4ns_config *at = container->config; at; at = at->parent)
			if (at == config)
				container_config_changed(container);
	}
	return 0;
}

/* Never empty, so that empty text is reported like any other bad item. */
static GStrv split_list(const char *text)
{
	GStrv items = g_strsplit(*text ? text : " ", ",", -1);

	for (GStrv item = items; *item; item++)
		g_strstrip(*item);
	return items;
}

static int parse_ports(struct b4ns_config *config, const char *text, GArray *mappings)
{
	g_auto(GStrv) items = split_list(text);

	for (GStrv item = items; *item; item++) {
		const char *problem = mapping_parse(*item, mappings);

		if (!problem && mappings->len > UINT16_MAX)
			problem = "that makes more than 65535 ports";
		if (problem)
			return fail(config, -EINVAL, "bad port '%s': %s", *item, problem);
	}
	return 0;
}

static bool find_port(const struct b4ns_config *config, const struct mapping *mapping, guint *index)
{
	for (*index = 0; *index < config->ports->len; ++*index)
		if (mapping_equal(&((struct port *)config->ports->pdata[*index])->mapping, mapping))
			return true;
	return false;
}

int b4ns_config_publish(struct b4ns_config *config, const char *ports)
{
	g_autoptr(GArray) mappings = g_array_new(FALSE, FALSE, sizeof(struct mapping));
	guint before = config->ports->len, index;
	int result = parse_ports(config, ports, mappings);

	if (result < 0 || config_choice(config, CHOICE_IGNORE_BIND))
		return result;
	for (guint i = 0; i < mappings->len; i++) {
		const struct mapping *mapping = &g_array_index(mappings, struct mapping, i);
		g_autofree char *problem = NULL;
		struct port *port;

		if (find_port(config, mapping, &index))
			continue;
		result = port_reserve(config->context, mapping, &port);
		if (result < 0) {
			g_ptr_array_set_size(config->ports, (gint)before);
			problem = port_explain(mapping, -result);
			return fail(config, result, "%s", problem);
		}
		g_ptr_array_add(config->ports, port);
	}
	return changed(config);
}

int b4ns_config_unpublish(struct b4ns_config *config, const char *ports)
{
	g_autoptr(GArray) mappings = g_array_new(FALSE, FALSE, sizeof(struct mapping));
	int result = parse_ports(config, ports, mappings);
	guint index;

	for (guint i = 0; result == 0 && i < mappings->len; i++) {
		const struct mapping *mapping = &g_array_index(mappings, struct mapping, i);
		const struct port *port;

		if (!find_port(config, mapping, &index))
			return fail(config, -ENOENT, "cannot unpublish %u/tcp: it is not published",
				    mapping->host.port);
		port = config->ports->pdata[index];
		if (port->owner && publish_is_held(port->owner, mapping))
			return fail(config, -EBUSY,
				    "cannot unpublish %u/tcp: a program is listening on it",
				    mapping->host.port);
	}
	if (result < 0)
		return result;
	for (guint i = 0; i < mappings->len; i++)
		if (find_port(config, &g_array_index(mappings, struct mapping, i), &index))
			g_ptr_array_remove_index(config->ports, index);
	return changed(config);
}

int b4ns_config_get_port(const struct b4ns_config *config, size_t index,
			 struct sockaddr_storage *host, uint16_t *container_port)
{
	const struct port *port;

	if (index >= config->ports->len)
		return -ENOENT;
	port = config->ports->pdata[index];
	address_export(&port->mapping.host, host);
	*container_port = port->mapping.container_port;
	return 0;
}

int b4ns_config_ignore(struct b4ns_config *config, const char *subnets)
{
	g_auto(GStrv) items = split_list(subnets);
	guint before = config->ignored->len;

	for (GStrv item = items; *item; item++) {
		struct subnet subnet;
		const char *problem;

		/* The Go implementation's word for the container's own subnets, which always stay.
		 */
		if (g_str_equal(*item, "auto"))
			continue;
		problem = subnet_parse(*item, &subnet);
		if (problem) {
			g_array_set_size(config->ignored, before);
			return fail(config, -EINVAL, "bad CIDR '%s': %s", *item, problem);
		}
		g_array_append_val(config->ignored, subnet);
	}
	return changed(config);
}

static int choose(struct b4ns_config *config, enum choice choice, int value)
{
	config->choices[choice] = value;
	return changed(config);
}

void b4ns_config_set_ignore_bind(struct b4ns_config *config, bool ignore)
{
	choose(config, CHOICE_IGNORE_BIND, ignore);
}

void b4ns_config_set_strict(struct b4ns_config *config, enum b4ns_strict strict)
{
	choose(config, CHOICE_STRICT,
	       (int)((unsigned int)strict <= B4NS_STRICT_NEVER ? strict : B4NS_STRICT_ALWAYS));
}

void b4ns_config_set_switching(struct b4ns_config *config, bool on)
{
	choose(config, CHOICE_SWITCHING, on);
}

void b4ns_config_set_policy(struct b4ns_config *config, b4ns_policy_fn policy, void *data)
{
	config->policy = policy;
	config->policy_data = data;
}

int b4ns_config_set(struct b4ns_config *config, const char *key, const char *value)
{
	if (g_str_equal(key, "publish"))
		return b4ns_config_publish(config, value);
	if (g_str_equal(key, "ignore"))
		return b4ns_config_ignore(config, value);

	for (enum choice choice = 0; choice < CHOICE_COUNT; choice++) {
		const char *const *values = choices[choice].values;
		g_autofree char *allowed = NULL;

		if (!g_str_equal(key, choices[choice].key))
			continue;
		for (int i = 0; values[i]; i++)
			if (g_ascii_strcasecmp(value, values[i]) == 0)
				return choose(config, choice, i);
		allowed = g_strjoinv(", ", (GStrv)values);
		return fail(config, -EINVAL, "bad value '%s' for %s: expected one of %s", value,
			    key, allowed);
	}
	return fail(config, -EINVAL,
		    "unknown setting '%s': expected publish, ignore, ignore-bind, strict or switch",
		    key);
}

int config_choice(const struct b4ns_config *config, enum choice choice)
{
	for (; config; config = config->parent)
		if (config->choices[choice] != INHERITED)
			return config->choices[choice];
	return choices[choice].fallback;
}

bool config_ignores(const struct b4ns_config *config, const struct in6_addr *ip)
{
	if (!config_choice(config, CHOICE_SWITCHING))
		return true;
	for (; config; config = config->parent)
		for (guint i = 0; i < config->ignored->len; i++)
			if (subnet_contains(&g_array_index(config->ignored, struct subnet, i), ip))
				return true;
	return false;
}

bool config_is_strict(const struct b4ns_config *config)
{
	int strict = config_choice(config, CHOICE_STRICT);

	if (strict != B4NS_STRICT_AUTO)
		return strict == B4NS_STRICT_ALWAYS;
	return config_with_policy(config) ||
	       (config_port(config, 0) && config_choice(config, CHOICE_SWITCHING));
}

const struct b4ns_config *config_with_policy(const struct b4ns_config *config)
{
	while (config && !config->policy)
		config = config->parent;
	return config;
}

struct port *config_port(const struct b4ns_config *config, size_t index)
{
	if (config_choice(config, CHOICE_IGNORE_BIND))
		return NULL;
	for (; config; config = config->parent) {
		if (index < config->ports->len)
			return config->ports->pdata[index];
		index -= config->ports->len;
	}
	return NULL;
}

char *config_serialize(const struct b4ns_config *config)
{
	GString *text = g_string_new(NULL);

	for (enum choice choice = 0; choice < CHOICE_COUNT; choice++)
		if (config->choices[choice] != INHERITED)
			g_string_append_printf(text, "%s=%s\n", choices[choice].key,
					       choices[choice].values[config->choices[choice]]);
	for (guint i = 0; i < config->ignored->len; i++) {
		g_autofree char *subnet =
			subnet_format(&g_array_index(config->ignored, struct subnet, i));

		g_string_append_printf(text, "ignore=%s\n", subnet);
	}
	for (guint i = 0; i < config->ports->len; i++) {
		const struct mapping *mapping = &((struct port *)config->ports->pdata[i])->mapping;

		g_string_append_printf(text, "publish=%s:%u\n", address_format(&mapping->host).text,
				       mapping->container_port);
	}
	return g_string_free(text, FALSE);
}
