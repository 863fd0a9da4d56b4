/* The daemon's state as JSON. It is written as text, since a tree would take ten times the room. */
#include "status.h"

#include <arpa/inet.h>
#include <unistd.h>

#include "common/http.h"
#include "registry.h"

enum { MOST_SOCKETS = 10000 };

/* Starts a member, or with a NULL name an element. */
static GString *next(GString *json, const char *name)
{
	if (json->len && !strchr("[{:", json->str[json->len - 1]))
		g_string_append_c(json, ',');
	if (name)
		g_string_append_printf(json, "\"%s\":", name);
	return json;
}

static void open_part(GString *json, const char *name, char bracket)
{
	g_string_append_c(next(json, name), bracket);
}

static void add_text(GString *json, const char *name, const char *text)
{
	http_quote(next(json, name), text);
}

static void add_number(GString *json, const char *name, guint64 number)
{
	g_string_append_printf(next(json, name), "%" G_GUINT64_FORMAT, number);
}

static void add_address(GString *json, const char *name, const struct sockaddr_storage *address)
{
	const struct sockaddr_in6 *in6 = (const void *)address;
	const struct sockaddr_in *in = (const void *)address;
	char ip[INET6_ADDRSTRLEN];

	if (address->ss_family == AF_INET)
		g_string_append_printf(next(json, name), "\"%s:%u\"",
				       inet_ntop(AF_INET, &in->sin_addr, ip, sizeof(ip)),
				       ntohs(in->sin_port));
	else if (address->ss_family == AF_INET6)
		g_string_append_printf(next(json, name), "\"[%s]:%u\"",
				       inet_ntop(AF_INET6, &in6->sin6_addr, ip, sizeof(ip)),
				       ntohs(in6->sin6_port));
}

/* The library may be newer than we are. */
#define NAME_OF(value, names) ((size_t)(value) < G_N_ELEMENTS(names) ? (names)[value] : "other")

static const char *name_protocol(int protocol)
{
	if (protocol == IPPROTO_UDP)
		return "udp";
	return protocol ? "tcp" : "other";
}

static void add_ports(GString *json, struct b4ns_container *container)
{
	static const char *const states[] = { "idle", "switched", "relayed", "taken" };
	struct sockaddr_storage host;
	int state, protocol;
	uint16_t port;

	open_part(json, "ports", '[');
	for (size_t i = 0;
	     (state = b4ns_container_get_port(container, i, &host, &port, &protocol)) >= 0; i++) {
		open_part(json, NULL, '{');
		add_address(json, "host", &host);
		add_number(json, "container", port);
		add_text(json, "protocol", name_protocol(protocol));
		add_text(json, "state", NAME_OF(state, states));
		g_string_append_c(json, '}');
	}
	g_string_append_c(json, ']');
}

static void add_reason(GString *json, enum b4ns_reason reason)
{
	add_text(json, "reason", b4ns_reason_describe(reason));
	add_number(json, "code", reason);
}

static void add_slow_listeners(GString *json, struct b4ns_container *container)
{
	struct sockaddr_storage address;
	int reason;

	open_part(json, "slowListeners", '[');
	for (size_t i = 0; (reason = b4ns_container_get_slow_listener(container, i, &address)) >= 0;
	     i++) {
		open_part(json, NULL, '{');
		add_address(json, "address", &address);
		add_reason(json, (enum b4ns_reason)reason);
		g_string_append_c(json, '}');
	}
	g_string_append_c(json, ']');
}

static void add_counts(GString *json, struct b4ns_container *container)
{
	static const char *const counters[] = { "calls", "connects", "listeners", "relays",
						"refused" };
	struct sockaddr_storage address;

	open_part(json, "counters", '{');
	for (enum b4ns_counter i = 0; i < G_N_ELEMENTS(counters); i++)
		add_number(json, counters[i], b4ns_container_get_counter(container, i));
	g_string_append_c(json, '}');
	open_part(json, "kept", '[');
	for (enum b4ns_reason i = B4NS_REASON_LOCAL; b4ns_reason_describe(i); i++) {
		if (!b4ns_container_get_kept(container, i))
			continue;
		open_part(json, NULL, '{');
		add_reason(json, i);
		add_number(json, "count", b4ns_container_get_kept(container, i));
		open_part(json, "addresses", '[');
		for (size_t j = 0; b4ns_container_get_kept_address(container, i, j, &address) == 0;
		     j++)
			add_address(json, NULL, &address);
		g_string_append(json, "]}");
	}
	g_string_append_c(json, ']');
}

struct listing {
	GString *json;
	unsigned int count;
};

static void add_socket(const struct b4ns_socket *socket, void *data)
{
	static const char *const kinds[] = { "outbound", "listener", "accepted" };
	static const char *const names[] = { "local", "peer", "realLocal", "realPeer" };
	struct listing *listing = data;
	GString *json = listing->json;
	struct sockaddr_storage address;
	uint64_t sent, received;

	if (listing->count++ >= MOST_SOCKETS)
		return;
	open_part(json, NULL, '{');
	add_text(json, "kind", NAME_OF(b4ns_socket_get_kind(socket), kinds));
	add_text(json, "protocol", name_protocol(b4ns_socket_get_protocol(socket)));
	for (enum b4ns_name name = 0; name < G_N_ELEMENTS(names); name++)
		if (b4ns_socket_get_name(socket, name, &address))
			add_address(json, names[name], &address);
	if (b4ns_socket_get_bytes(socket, &sent, &received)) {
		add_number(json, "sent", sent);
		add_number(json, "received", received);
	}
	g_string_append_c(json, '}');
}

static void add_engine_ports(GString *json, const struct registration *registration)
{
	JsonArray *ports = json_get_list(registration->record, "enginePorts", G_TYPE_STRING);

	for (guint i = 0; i < json_list_length(ports); i++)
		add_text(json, NULL, json_array_get_string_element(ports, i));
}

static void add_values(GString *json, const struct registration *registration, const char *key)
{
	open_part(json, key, '[');
	for (const char *const *pair = b4ns_oci_settings_list(registration->settings); *pair;
	     pair += 2) {
		g_auto(GStrv) items = g_strsplit(g_str_equal(pair[0], key) ? pair[1] : "", ",", -1);

		for (GStrv item = items; *item; item++)
			add_text(json, NULL, g_strstrip(*item));
	}
	g_string_append_c(json, ']');
}

void status_describe_registration(GString *json, const struct registration *registration)
{
	static const char *const kinds[] = { "container", "reservation", "pod", "nerdctl" };

	open_part(json, NULL, '{');
	add_text(json, "kind", NAME_OF(registration->kind, kinds));
	add_text(json, "id", registration->id);
	add_text(json, "name", json_get_text(registration->record, "name"));
	if (json_object_has_member(registration->record, "problem"))
		add_text(json, "problem", json_get_text(registration->record, "problem"));
	add_values(json, registration, "publish");
	add_values(json, registration, "address");
	g_string_append_c(json, '}');
}

static void add_registrations(GString *json, const char *name, const struct daemon *daemon,
			      const struct b4ns_container *container)
{
	const struct registration *registration;

	open_part(json, name, '[');
	for (guint i = 0; (registration = registry_get(daemon, i)); i++)
		if (registration->container == container && (container || registration->config))
			status_describe_registration(json, registration);
	g_string_append_c(json, ']');
}

void status_describe_container(GString *json, const struct daemon *daemon,
			       struct b4ns_container *container, bool with_sockets)
{
	struct listing listing = { json };
	const struct registration *registration;

	open_part(json, NULL, '{');
	add_text(json, "id", b4ns_container_get_name(container));
	add_registrations(json, "members", daemon, container);
	add_ports(json, container);
	open_part(json, "enginePorts", '[');
	for (guint i = 0; (registration = registry_get(daemon, i)); i++)
		if (registration->container == container)
			add_engine_ports(json, registration);
	g_string_append_c(json, ']');
	add_counts(json, container);
	if (with_sockets) {
		add_slow_listeners(json, container);
		open_part(json, "sockets", '[');
		b4ns_container_list_sockets(container, add_socket, &listing);
		add_number(g_string_append_c(json, ']'), "socketCount", listing.count);
	}
	g_string_append_c(json, '}');
}

void status_describe_daemon(GString *json, const struct daemon *daemon)
{
	struct b4ns_container *container;

	open_part(json, NULL, '{');
	add_text(json, "version", b4ns_version());
	add_number(json, "pid", (guint64)getpid());
	add_text(json, "listener", daemon->options->listener);
	if (daemon->problem)
		add_text(json, "problem", daemon->problem);
	if (daemon->is_stopped)
		g_string_append(next(json, "stopped"), "true");
	open_part(json, "containers", '[');
	for (size_t i = 0; (container = b4ns_context_get_container(daemon->context, i)); i++)
		status_describe_container(json, daemon, container, false);
	add_registrations(g_string_append_c(json, ']'), "waiting", daemon, NULL);
	g_string_append_c(json, '}');
}
