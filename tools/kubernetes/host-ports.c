/*
 * A pod's hostPorts. containerd tells them only to the CNI plugins, but the CNI library keeps what
 * it has passed on in a file. So the node's network configuration needs no change, which matters
 * since most network add-ons write it anew each time that they start.
 */
#include "host-ports.h"

#include <stdint.h>

#include "json.h"

#define CNI_CACHE "/var/lib/cni/results"

static bool read_port(char *text, guint64 *port)
{
	return g_ascii_string_to_unsigned(g_strstrip(text), 10, 1, UINT16_MAX, port, NULL);
}

static bool search(const char *ranges, gint64 port, bool *found, GError **error)
{
	g_auto(GStrv) items = g_strsplit(ranges, ",", -1);

	for (GStrv item = items; *item; item++) {
		g_auto(GStrv) ends = g_strsplit(*item, "-", 2);
		guint64 first, last;

		if (!*ends || !read_port(ends[0], &first) ||
		    !read_port(ends[1] ? ends[1] : ends[0], &last) || last < first)
			return fail(error,
				    "bad host port '%s': expected a port from 1 to 65535, or a "
				    "range such as 8000-8099",
				    *item);
		*found |= (guint64)port >= first && (guint64)port <= last;
	}
	return true;
}

bool host_ports_check(const char *ranges, GError **error)
{
	return search(ranges, 0, &(bool){ false }, error);
}

/* A hostIP is an address of the node's, which the host does not have. */
static void add_mapping(GStrvBuilder *ports, JsonObject *mapping, const char *ranges)
{
	const char *ip;
	bool allowed = false;

	if (!json_fold_names(mapping, PATH("hostIP", "hostPort", "containerPort", "protocol"),
			     NULL))
		return;
	ip = json_get_text(mapping, "hostIP");
	search(ranges, json_get_number(mapping, "hostPort"), &allowed, NULL);
	if (allowed && (!*ip || g_str_equal(ip, "0.0.0.0")) &&
	    g_ascii_strcasecmp(json_get_text(mapping, "protocol"), "tcp") == 0) {
		g_autofree char *text =
			g_strdup_printf("0.0.0.0:%d:%d", (int)json_get_number(mapping, "hostPort"),
					(int)json_get_number(mapping, "containerPort"));

		g_strv_builder_add(ports, text);
	}
}

static void add_network(GStrvBuilder *ports, const char *name, const char *ranges)
{
	g_autofree char *path = g_build_filename(CNI_CACHE, name, NULL), *text = NULL;
	g_autoptr(JsonObject) cached = NULL;
	JsonArray *mappings;
	gsize length;

	if (g_file_get_contents(path, &text, &length, NULL))
		cached = json_read_object(text, length, NULL);
	mappings = json_get_list(json_find_object(cached, PATH("capabilityArgs")), "portMappings",
				 JSON_TYPE_OBJECT);
	for (guint i = 0; i < json_list_length(mappings); i++)
		add_mapping(ports, json_array_get_object_element(mappings, i), ranges);
}

/* The files are named NETWORK-SANDBOX-LINK. */
GStrv host_ports_list(const char *sandbox, const char *ranges)
{
	g_autoptr(GStrvBuilder) ports = g_strv_builder_new();
	g_autoptr(GDir) folder = *ranges ? g_dir_open(CNI_CACHE, 0, NULL) : NULL;
	g_autofree char *ending = g_strconcat("-", sandbox, "-eth0", NULL);

	for (const char *name; folder && (name = g_dir_read_name(folder));)
		if (g_str_has_suffix(name, ending))
			add_network(ports, name, ranges);
	return g_strv_builder_end(ports);
}
