/*
 * Moves a container's ports from RootlessKit to the daemon, between the runtime's "create" and its
 * "start". By then Docker and nerdctl have opened the ports, and no program can be listening yet.
 */
#include "takeover.h"

#include "reservation.h"
#include "rootlesskit.h"

enum { MOST_SLOW_PORTS = 1024 }; /* that the daemon takes */

/* nerdctl notes a container's ports for its own hook: in a file, or up to 2.0 in an annotation. */
static char *read_notes(const struct spec *spec)
{
	g_autofree char *path = g_build_filename(spec_get_annotation(spec, NERDCTL_FOLDER),
						 "network-config.json", NULL);
	const char *list = spec_get_annotation(spec, "nerdctl/ports");
	char *text;

	if (list && *list)
		return g_strconcat("{\"portMappings\":", list, "}", NULL);
	return g_file_get_contents(path, &text, NULL, NULL) ? text : g_strdup("{}");
}

GArray *nerdctl_list_mappings(const struct spec *spec)
{
	g_autofree char *text = read_notes(spec);
	g_autoptr(JsonObject) notes = json_read_object(text, strlen(text), NULL);
	JsonArray *ports = json_get_list(notes, "portMappings", JSON_TYPE_OBJECT);
	GArray *mappings = g_array_new(FALSE, FALSE, sizeof(struct mapping));

	for (guint i = 0; i < json_list_length(ports); i++) {
		JsonObject *port = json_array_get_object_element(ports, i);
		struct mapping mapping = { .host = (int)json_get_number(port, "HostPort"),
					   .container =
						   (int)json_get_number(port, "ContainerPort") };

		g_strlcpy(mapping.ip, json_get_text(port, "HostIP"), sizeof(mapping.ip));
		if (g_str_equal(json_get_text(port, "Protocol"), "tcp"))
			g_array_append_val(mappings, mapping);
	}
	return mappings;
}

static void clear_forward(void *data)
{
	struct forward *forward = data;

	json_object_unref(forward->spec);
	g_free(forward->port);
}

static bool is_any(const char *ip)
{
	return !*ip || g_str_equal(ip, "0.0.0.0") || g_str_equal(ip, "::");
}

static void note_slow(struct takeover *takeover, const char *port)
{
	if (takeover->slow->len < MOST_SLOW_PORTS &&
	    !g_ptr_array_find_with_equal_func(takeover->slow, port, g_str_equal, NULL))
		g_ptr_array_add(takeover->slow, g_strdup(port));
}

static bool add_forward(struct takeover *takeover, const struct mapping *mapping, JsonArray *ports)
{
	for (guint i = 0; *mapping->ip && i < json_list_length(ports); i++) {
		JsonObject *port = json_array_get_object_element(ports, i);
		JsonObject *spec = json_find_object(port, PATH("spec"));
		const char *child = json_get_text(spec, "childIP");
		struct forward forward = { spec, (int)json_get_number(port, "id"),
					   mapping->container, .is_open = true };

		if (json_get_number(spec, "parentPort") != mapping->host ||
		    !g_str_has_prefix(json_get_text(spec, "proto"), "tcp") ||
		    !g_str_equal(*child ? child : json_get_text(spec, "parentIP"), mapping->ip))
			continue;
		json_object_ref(spec);
		g_array_append_val(takeover->forwards, forward);
		return true;
	}
	return false;
}

/*
 * pasta looks for new listeners once a second, and passes over a port that it cannot have. So the
 * port is ours if we are first. The daemon lets go of it with Docker's proxy, for pasta to take.
 */
static bool add_implicit(struct takeover *takeover, const struct mapping *mapping)
{
	struct forward forward = { .container = mapping->container, .is_open = true };

	/* By default this pasta has no IPv6. */
	if (!*mapping->ip || strchr(mapping->ip, ':'))
		return *mapping->ip;
	forward.spec = json_object_new();
	json_object_set_string_member(forward.spec, "proto", "tcp4");
	json_object_set_string_member(forward.spec, "parentIP", mapping->ip);
	json_object_set_int_member(forward.spec, "parentPort", mapping->host);
	g_array_append_val(takeover->forwards, forward);
	takeover->holder = mapping->proxy ? mapping->proxy : takeover->pid;
	return true;
}

/* nerdctl opens one port for both families, and Docker one for each. */
static bool covers_both_families(const GArray *forwards, const struct forward *one)
{
	const char *protocol = json_get_text(one->spec, "proto");

	if (!is_any(json_get_text(one->spec, "parentIP")))
		return false;
	for (guint i = 0; i < forwards->len; i++) {
		const struct forward *other = &g_array_index(forwards, struct forward, i);

		if (json_get_number(other->spec, "parentPort") ==
			    json_get_number(one->spec, "parentPort") &&
		    other->container == one->container &&
		    is_any(json_get_text(other->spec, "parentIP")) &&
		    !g_str_equal(json_get_text(other->spec, "proto"), protocol))
			return true;
	}
	return g_str_equal(protocol, "tcp");
}

/* We cannot serve [::] alone: to the daemon, that address includes IPv4. */
static void name_ports(struct takeover *takeover)
{
	for (guint i = takeover->forwards->len; i-- > 0;) {
		struct forward *one = &g_array_index(takeover->forwards, struct forward, i);
		const char *ip = covers_both_families(takeover->forwards, one) ?
					 "" :
					 json_get_text(one->spec, "parentIP");

		one->port = reservation_format_port(ip, json_get_number(one->spec, "parentPort"),
						    one->container, 1);
		if (!g_str_equal(ip, "::"))
			continue;
		note_slow(takeover, one->port);
		g_array_remove_index(takeover->forwards, i);
	}
}

struct takeover *takeover_new(const char *id, pid_t pid, const GArray *mappings,
			      const char *rootlesskit)
{
	struct takeover *takeover = g_new(struct takeover, 1);
	/* It refuses if it has no port driver, or if that is pasta's. */
	g_autoptr(JsonObject) result =
		mappings->len ? rootlesskit_ask(rootlesskit, "GET", ROOTLESSKIT_PORTS, NULL, NULL) :
				NULL;
	JsonArray *ports = json_get_list(result, "answer", JSON_TYPE_OBJECT);

	*takeover = (struct takeover){ g_strdup(id),
				       pid,
				       pid,
				       !result && rootlesskit_is_implicit(rootlesskit),
				       g_array_new(FALSE, FALSE, sizeof(struct forward)),
				       g_ptr_array_new_with_free_func(g_free) };
	g_array_set_clear_func(takeover->forwards, clear_forward);
	for (guint i = 0; i < mappings->len; i++) {
		const struct mapping *one = &g_array_index(mappings, struct mapping, i);
		g_autofree char *port = reservation_format_port(is_any(one->ip) ? "" : one->ip,
								one->host, one->container, 1);

		if (!(takeover->is_implicit ? add_implicit(takeover, one) :
					      add_forward(takeover, one, ports)))
			note_slow(takeover, port);
	}
	name_ports(takeover);
	return takeover;
}

/* The ports belong to the container's network, as a pod's do, until its first process ends. */
bool takeover_publish(const struct takeover *takeover, GError **error)
{
	g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
	g_autoptr(GString) settings = g_string_new(NULL);
	g_autofree char **slow = g_new0(char *, takeover->slow->len + 1);

	for (guint i = 0; i < takeover->forwards->len; i++) {
		const struct forward *one = &g_array_index(takeover->forwards, struct forward, i);

		if (one->is_open && !one->later_id && g_hash_table_add(seen, one->port))
			g_string_append_printf(settings, "publish=%s ", one->port);
	}
	for (guint i = 0; i < takeover->slow->len; i++)
		slow[i] = takeover->slow->pdata[i];
	return reservation_publish_network(takeover->id, takeover->pid, takeover->holder,
					   settings->str, slow, error);
}

static bool give_back(struct takeover *takeover, struct forward *forward, const char *rootlesskit,
		      GError **error)
{
	g_autoptr(JsonObject) result =
		rootlesskit_ask(rootlesskit, "POST", ROOTLESSKIT_PORTS, forward->spec, error);

	forward->later_id = (int)json_get_number(json_find_object(result, PATH("answer")), "id");
	note_slow(takeover, forward->port);
	return result != NULL;
}

bool takeover_carry_out(struct takeover *takeover, const char *rootlesskit, GError **error)
{
	GArray *forwards = takeover->forwards;

	for (guint i = 0; !takeover->is_implicit && i < forwards->len; i++)
		if (!rootlesskit_remove_port(rootlesskit,
					     g_array_index(forwards, struct forward, i).id, error))
			return false;
	if (takeover_publish(takeover, NULL))
		return true;
	if (takeover->is_implicit)
		takeover_give_up(takeover);
	/* RootlessKit may have a capability to open ports below 1024, which the daemon lacks. */
	for (guint i = 0; i < forwards->len; i++)
		if (!give_back(takeover, &g_array_index(forwards, struct forward, i), rootlesskit,
			       error))
			return false;
	takeover_publish(takeover, NULL);
	return true;
}

void takeover_give_up(struct takeover *takeover)
{
	for (guint i = 0; i < takeover->forwards->len; i++)
		note_slow(takeover, g_array_index(takeover->forwards, struct forward, i).port);
	g_array_set_size(takeover->forwards, 0);
}

void takeover_free(struct takeover *takeover)
{
	g_free(takeover->id);
	g_array_unref(takeover->forwards);
	g_ptr_array_unref(takeover->slow);
	g_free(takeover);
}
