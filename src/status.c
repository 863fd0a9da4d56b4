/* The daemon's state as JSON. */
#include "status.h"

#include <arpa/inet.h>
#include <unistd.h>

#include "log.h"
#include "registry.h"

enum { MOST_SOCKETS = 10000 };

static JsonNode *new_address(const struct sockaddr_storage *address)
{
	const struct sockaddr_in6 *in6 = (const void *)address;
	const struct sockaddr_in *in = (const void *)address;
	char ip[INET6_ADDRSTRLEN] = "", text[sizeof(ip) + 8];
	bool is_v6 = address->ss_family == AF_INET6;

	inet_ntop(address->ss_family, is_v6 ? (const void *)&in6->sin6_addr : &in->sin_addr, ip,
		  sizeof(ip));
	g_snprintf(text, sizeof(text), is_v6 ? "[%s]:%u" : "%s:%u", ip, ntohs(in->sin_port));
	return json_node_init_string(json_node_alloc(), in->sin_port ? text : ip);
}

/* A redirect's real peer is a UNIX socket, which is left out. */
static void add_address(JsonObject *json, const char *name, const struct sockaddr_storage *address)
{
	if (address->ss_family == AF_INET || address->ss_family == AF_INET6)
		json_object_set_member(json, name, new_address(address));
}

/* The library may be newer than we are. */
#define NAME_OF(value, names) ((size_t)(value) < G_N_ELEMENTS(names) ? (names)[value] : "other")

static const char *name_protocol(int protocol)
{
	if (protocol == IPPROTO_UDP)
		return "udp";
	if (protocol == IPPROTO_ICMP || protocol == IPPROTO_ICMPV6)
		return "icmp";
	return protocol == IPPROTO_TCP || protocol == IPPROTO_MPTCP ? "tcp" : "other";
}

static void add_ports(JsonArray *list, struct b4ns_container *container)
{
	static const char *const states[] = { "idle", "switched", "relayed", "taken" };
	struct sockaddr_storage host;
	int state, protocol;
	uint16_t port;

	for (size_t i = 0;
	     (state = b4ns_container_get_port(container, i, &host, &port, &protocol)) >= 0; i++) {
		JsonObject *json = json_append_object(list);

		add_address(json, "host", &host);
		json_object_set_int_member(json, "container", port);
		json_object_set_string_member(json, "protocol", name_protocol(protocol));
		json_object_set_string_member(json, "state", NAME_OF(state, states));
	}
}

static JsonObject *append_reason(JsonArray *list, enum b4ns_reason reason)
{
	JsonObject *json = json_append_object(list);

	json_object_set_string_member(json, "reason", b4ns_reason_describe(reason));
	json_object_set_int_member(json, "code", reason);
	return json;
}

static void add_slow_listeners(JsonArray *list, struct b4ns_container *container)
{
	struct sockaddr_storage address;
	int reason;

	for (size_t i = 0; (reason = b4ns_container_get_slow_listener(container, i, &address)) >= 0;
	     i++)
		add_address(append_reason(list, (enum b4ns_reason)reason), "address", &address);
}

static JsonObject *new_counters(const struct b4ns_container *container)
{
	static const char *const names[] = { "calls",	      "connects", "listeners",
					     "relays",	      "refused",  "refusedClients",
					     "accepts",	      "open",	  "uncounted",
					     "sent",	      "received", "relaySent",
					     "relayReceived", "linkSent", "linkReceived" };
	JsonObject *json = json_object_new();
	uint64_t kept = 0;

	for (enum b4ns_counter i = 0; i < G_N_ELEMENTS(names); i++)
		json_object_set_int_member(json, names[i],
					   (gint64)b4ns_container_get_counter(container, i));
	for (enum b4ns_reason i = B4NS_REASON_LOCAL; b4ns_reason_describe(i); i++)
		kept += b4ns_container_get_kept(container, i);
	json_object_set_int_member(json, "kept", (gint64)kept);
	json_object_set_int_member(
		json, "refusedConnects",
		MAX(json_get_number(json, "refused") - json_get_number(json, "refusedClients"), 0));
	return json;
}

void status_describe_connection(JsonObject *json, const struct b4ns_connection *connection)
{
	static const char *const outcomes[] = { "switched", "relayed", "kept", "refused" };
	struct sockaddr_storage address;

	json_object_set_string_member(json, "direction",
				      b4ns_connection_is_inbound(connection) ? "in" : "out");
	json_object_set_string_member(json, "protocol",
				      name_protocol(b4ns_connection_get_protocol(connection)));
	if (b4ns_connection_get_name(connection, B4NS_NAME_VIRTUAL_LOCAL, &address))
		add_address(json, "local", &address);
	if (b4ns_connection_get_name(connection, B4NS_NAME_VIRTUAL_PEER, &address))
		add_address(json, "peer", &address);
	json_object_set_string_member(json, "outcome",
				      NAME_OF(b4ns_connection_get_outcome(connection), outcomes));
	json_object_set_string_member(json, "cause", b4ns_connection_get_cause(connection));
}

static void add_refusal(G_GNUC_UNUSED struct b4ns_container *container,
			const struct b4ns_connection *connection, void *list)
{
	status_describe_connection(json_append_object(list), connection);
}

static void add_kept(JsonArray *list, struct b4ns_container *container)
{
	for (enum b4ns_reason i = B4NS_REASON_LOCAL; b4ns_reason_describe(i); i++) {
		gint64 count = (gint64)b4ns_container_get_kept(container, i);
		JsonObject *json = count ? append_reason(list, i) : NULL;
		struct sockaddr_storage address;
		JsonArray *addresses;

		if (!json)
			continue;
		json_object_set_int_member(json, "count", count);
		addresses = json_add_list(json, "addresses");
		for (size_t j = 0; b4ns_container_get_kept_address(container, i, j, &address) == 0;
		     j++)
			json_array_add_element(addresses, new_address(&address));
	}
}

static void add_socket(const struct b4ns_socket *socket, void *list)
{
	static const char *const kinds[] = { "outbound", "listener", "accepted" };
	static const char *const names[] = { "local", "peer", "realLocal", "realPeer" };
	JsonObject *json = json_list_length(list) < MOST_SOCKETS ? json_append_object(list) : NULL;
	struct sockaddr_storage address;
	uint64_t sent, received;

	if (!json)
		return;
	json_object_set_string_member(json, "kind", NAME_OF(b4ns_socket_get_kind(socket), kinds));
	json_object_set_string_member(json, "protocol",
				      name_protocol(b4ns_socket_get_protocol(socket)));
	for (enum b4ns_name name = 0; name < G_N_ELEMENTS(names); name++)
		if (b4ns_socket_get_name(socket, name, &address))
			add_address(json, names[name], &address);
	if (b4ns_socket_get_bytes(socket, &sent, &received)) {
		json_object_set_int_member(json, "sent", (gint64)sent);
		json_object_set_int_member(json, "received", (gint64)received);
	}
}

static void add_values(JsonObject *json, const struct registration *registration, const char *key)
{
	JsonArray *list = json_add_list(json, key);

	for (const char *const *pair = b4ns_oci_settings_list(registration->settings); *pair;
	     pair += 2) {
		g_auto(GStrv) items = g_strsplit(g_str_equal(pair[0], key) ? pair[1] : "", ",", -1);

		for (GStrv item = items; *item; item++)
			json_array_add_string_element(list, g_strstrip(*item));
	}
}

void status_describe_registration(JsonObject *json, const struct registration *registration)
{
	static const char *const kinds[] = { "container", "reservation", "pod", "nerdctl" };
	const char *problem = json_find_string(registration->record, PATH("problem"));

	json_object_set_string_member(json, "kind", NAME_OF(registration->kind, kinds));
	json_object_set_string_member(json, "id", registration->id);
	json_object_set_string_member(json, "name", json_get_text(registration->record, "name"));
	if (problem)
		json_object_set_string_member(json, "problem", problem);
	add_values(json, registration, "publish");
	add_values(json, registration, "address");
}

void status_describe_container(JsonObject *json, const struct daemon *daemon,
			       struct b4ns_container *container, bool with_sockets)
{
	const struct registration *each;
	JsonArray *members, *engine_ports;
	g_autofree char *name = log_find_name(container);
	int count;

	b4ns_container_update_counters(container);
	json_object_set_string_member(json, "id", b4ns_container_get_name(container));
	json_object_set_string_member(json, "name", name ? name : "");
	members = json_add_list(json, "members");
	add_ports(json_add_list(json, "ports"), container);
	engine_ports = json_add_list(json, "enginePorts");
	for (guint i = 0; (each = registry_get(daemon, i)); i++) {
		JsonArray *ports = json_get_list(each->record, "enginePorts", G_TYPE_STRING);

		if (each->container != container)
			continue;
		status_describe_registration(json_append_object(members), each);
		for (guint k = 0; k < json_list_length(ports); k++)
			json_array_add_element(engine_ports, json_array_dup_element(ports, k));
	}
	json_object_set_object_member(json, "counters", new_counters(container));
	add_kept(json_add_list(json, "kept"), container);
	b4ns_container_list_refusals(container, add_refusal, json_add_list(json, "refusals"));
	if (!with_sockets)
		return;
	add_slow_listeners(json_add_list(json, "slowListeners"), container);
	count = b4ns_container_list_sockets(container, add_socket, json_add_list(json, "sockets"));
	json_object_set_int_member(json, "socketCount", MAX(count, 0));
}

void status_describe_daemon(JsonObject *json, const struct daemon *daemon)
{
	const struct registration *each;
	struct b4ns_container *container;
	JsonArray *list;

	json_object_set_string_member(json, "version", b4ns_version());
	json_object_set_int_member(json, "pid", getpid());
	json_object_set_string_member(json, "listener", daemon->options->listener);
	if (daemon->problem)
		json_object_set_string_member(json, "problem", daemon->problem);
	if (daemon->is_stopped)
		json_object_set_boolean_member(json, "stopped", TRUE);
	list = json_add_list(json, "containers");
	for (size_t i = 0; (container = b4ns_context_get_container(daemon->context, i)); i++)
		status_describe_container(json_append_object(list), daemon, container, false);
	list = json_add_list(json, "waiting");
	for (guint i = 0; (each = registry_get(daemon, i)); i++)
		if (!each->container && each->config)
			status_describe_registration(json_append_object(list), each);
}
