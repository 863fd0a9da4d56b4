/* The text of b4nsctl status and events. */
#include "show.h"

#include <stdio.h>

#include "common/cli.h"

/* Ids and names come from engines and images, and must not drive the terminal. */
G_GNUC_PRINTF(1, 2)
static void say(const char *format, ...)
{
	g_autofree char *line = NULL, *printable = NULL;
	va_list arguments;

	va_start(arguments, format);
	line = g_strdup_vprintf(format, arguments);
	va_end(arguments);
	printable = cli_printable(line);
	puts(printable);
}

/* As printf() likes it. */
static long long get_number(JsonObject *object, const char *name)
{
	return json_get_number(object, name);
}

static void show_each(JsonObject *object, const char *name, void (*show)(JsonObject *item))
{
	JsonArray *list = json_get_list(object, name, JSON_TYPE_OBJECT);

	for (guint i = 0; i < json_list_length(list); i++)
		show(json_array_get_object_element(list, i));
}

static void show_member(JsonObject *member)
{
	say("  member      %s %s%s%s", json_get_text(member, "kind"), json_get_text(member, "id"),
	    *json_get_text(member, "name") ? " " : "", json_get_text(member, "name"));
}

static void show_problem(JsonObject *member)
{
	if (json_object_has_member(member, "problem"))
		say("  blocked     every connection is refused, because of a wrong setting: %s",
		    json_get_text(member, "problem"));
	if (json_object_has_member(member, "advice"))
		say("  slow path   %s", json_get_text(member, "advice"));
}

/* Each state of a port, and what it means for those who call the port. */
static const char *explain_state(const char *state)
{
	if (g_str_equal(state, "idle"))
		return "no listener in the container can take its clients yet";
	if (g_str_equal(state, "switched"))
		return "the program's connections on it are host sockets";
	if (g_str_equal(state, "relayed"))
		return "the daemon copies the data, which is slower";
	return g_str_equal(state, "taken") ? "another container listens on it" : "unknown";
}

static void show_port(JsonObject *port)
{
	say("  port        %s -> %lld/%s, %s: %s", json_get_text(port, "host"),
	    get_number(port, "container"), json_get_text(port, "protocol"),
	    json_get_text(port, "state"), explain_state(json_get_text(port, "state")));
}

static void show_socket(JsonObject *socket)
{
	g_autoptr(GString) line = g_string_new(json_get_text(socket, "local"));
	const char *peer = json_get_text(socket, "peer"), *real = json_get_text(socket, "realPeer");
	const char *arrow =
		g_str_equal(json_get_text(socket, "kind"), "accepted") ? " <- " : " -> ";

	g_string_append_printf(line, "%s%s", *peer ? arrow : "", peer);
	if (json_object_has_member(socket, "realLocal"))
		g_string_append_printf(line, ", on the host %s%s%s",
				       json_get_text(socket, "realLocal"), *real ? arrow : "",
				       real);
	if (*peer && json_object_has_member(socket, "sent"))
		g_string_append_printf(line, ", sent %lld, received %lld",
				       get_number(socket, "sent"), get_number(socket, "received"));
	say("  %-11s %s %s", json_get_text(socket, "kind"), json_get_text(socket, "protocol"),
	    line->str);
}

static void show_advice(JsonObject *item)
{
	static const char *const advice[] = {
		[B4NS_REASON_IGNORED] =
			"take the address out of the setting ignore, and do not set switch=false",
		[B4NS_REASON_FIREWALL] =
			"remove those rules; the settings deny and allow work with switching",
		[B4NS_REASON_SOURCE] = "let the program leave its source port to the kernel",
		[B4NS_REASON_PORT_TAKEN] = "give each listener a host port of its own",
		[B4NS_REASON_NO_ACCESS] =
			"run the daemon as the engine's user, with SELinux's deny_ptrace off",
		[B4NS_REASON_LABEL] =
			"run the daemon in an unconfined domain; see 'ausearch -m avc'",
		[B4NS_REASON_RESOURCES] = "raise the daemon's limit on open files",
		[B4NS_REASON_PUBLISHED_LATE] = "create the container again, with that port",
		[B4NS_REASON_ENGINE_OPTION] =
			"use slirp4netns, pasta or gvisor-tap-vsock, with no option that diverts traffic",
		[B4NS_REASON_ENGINE_FIREWALL] = "remove or narrow those rules",
		[B4NS_REASON_TRAFFIC_CONTROL] = "remove the link's qdisc",
		[B4NS_REASON_TUNNEL] = "set skip-tunnels, if this traffic may go unencrypted",
	};
	guint64 code = (guint64)json_get_number(item, "code");

	if (code < G_N_ELEMENTS(advice) && advice[code])
		say("              to have that switched, %s", advice[code]);
}

/* Most servers in a group of containers are meant only for the others, so this is no fault. */
static void show_slow_listener(JsonObject *listener)
{
	const char *address = json_get_text(listener, "address");

	if (json_get_flag(listener, "engineForwards"))
		say("  slow path   the listener on %s is behind the engine's own port forwarder; "
		    "see PORTS THAT STAY SLOW in bypass4netns-engines(7)",
		    address);
	else if (g_str_has_prefix(address, "127.") || g_str_has_prefix(address, "[::1]"))
		say("  inside      the listener on %s serves only the container itself; for a "
		    "published port to reach it, have it listen on 0.0.0.0",
		    address);
	else if (json_get_number(listener, "code") == B4NS_REASON_NOT_PUBLISHED)
		say("  inside      the listener on %s serves the container's own network, as %s",
		    address, json_get_text(listener, "reason"));
	else
		say("  slow path   the listener on %s is not switched: %s", address,
		    json_get_text(listener, "reason"));
	show_advice(listener);
}

static void show_kept(JsonObject *kept)
{
	JsonArray *addresses = json_get_list(kept, "addresses", G_TYPE_STRING);
	long long count = get_number(kept, "count");
	gint64 code = json_get_number(kept, "code");
	g_autoptr(GString) sockets = g_string_new(NULL);

	g_string_printf(sockets, "%lld socket%s", count, count == 1 ? "" : "s");
	for (guint i = 0; i < json_list_length(addresses); i++)
		g_string_append_printf(sockets, "%s%s", i ? ", " : ", most recently for ",
				       json_array_get_string_element(addresses, i));
	if (code == B4NS_REASON_LOCAL)
		say("  inside      the container's own network needs no switching: %s",
		    sockets->str);
	else if (code != B4NS_REASON_NOT_PUBLISHED)
		say("  unswitched  %s: %s", sockets->str, json_get_text(kept, "reason"));
	show_advice(kept);
}

static void show_refusal(JsonObject *refusal)
{
	const char *way = g_str_equal(json_get_text(refusal, "direction"), "in") ? "from" : "to";

	if (json_object_has_member(refusal, "peer"))
		say("  refused     %s %s %s: %s", json_get_text(refusal, "protocol"), way,
		    json_get_text(refusal, "peer"), json_get_text(refusal, "cause"));
	else
		say("  refused     %s", json_get_text(refusal, "cause"));
}

static void show_bytes(JsonObject *counters)
{
	g_autofree char *sent = g_format_size(
		(guint64)(get_number(counters, "sent") + get_number(counters, "relaySent")));
	g_autofree char *received = g_format_size((guint64)(get_number(counters, "received") +
							    get_number(counters, "relayReceived")));

	say("              %s%s sent and %s received on those",
	    get_number(counters, "uncounted") ? "at least " : "", sent, received);
}

static void show_engine_port(const char *port)
{
	g_auto(GStrv) parts = g_regex_split_simple("(\\d+)[-\\d]*:[-\\d]+(?:/tcp)?$", port, 0, 0);
	g_autofree char *least = NULL, *advice = NULL;

	g_file_get_contents("/proc/sys/net/ipv4/ip_unprivileged_port_start", &least, NULL, NULL);
	if (least && g_strv_length(parts) > 1 &&
	    strtol(parts[1], NULL, 10) < strtol(least, NULL, 10))
		advice = g_strdup("lower the sysctl net.ipv4.ip_unprivileged_port_start");
	else if (g_str_has_prefix(port, "[::]:"))
		advice = g_strdup("publish it on IPv4 too");
	else
		advice = g_strconcat("restart the container or its pod, or give the annotation "
				     "bypass4netns.publish=",
				     port, " in place of -p", NULL);
	say("  slow path   port %s is forwarded by the engine; to switch it, %s", port, advice);
}

/* named has the name and the pod, and may be NULL. */
static void show_heading(const char *id, JsonObject *named)
{
	const char *name = json_get_text(named, "name"), *pod = json_get_text(named, "pod");

	say("%s%s%s%s%s", id, *name ? " " : "", name, *pod ? " in pod " : "", pod);
}

/* One container is there twice if its ports have a registration of their own. */
static bool has_several(JsonArray *members)
{
	for (guint i = 1; i < json_list_length(members); i++)
		if (!g_str_equal(json_get_text(json_array_get_object_element(members, i), "id"),
				 json_get_text(json_array_get_object_element(members, 0), "id")))
			return true;
	return false;
}

/* Several members have only their pod's name in common. */
static void show_container_heading(JsonObject *container)
{
	JsonArray *members = json_get_list(container, "members", JSON_TYPE_OBJECT);
	g_autoptr(JsonObject) shared = json_object_new();
	guint count = json_list_length(members);

	for (guint i = 0; i < count; i++) {
		const char *pod = json_get_text(json_array_get_object_element(members, i), "pod");

		if (*pod)
			json_object_set_string_member(shared, "pod", pod);
	}
	show_heading(json_get_text(container, "id"),
		     count && !has_several(members) ? json_array_get_object_element(members, 0) :
						      shared);
}

static void show_container(JsonObject *container)
{
	JsonArray *members = json_get_list(container, "members", JSON_TYPE_OBJECT);
	JsonArray *engine_ports = json_get_list(container, "enginePorts", G_TYPE_STRING);
	long long unlisted =
		get_number(container, "socketCount") -
		json_list_length(json_get_list(container, "sockets", JSON_TYPE_OBJECT));
	JsonObject *counters = json_find_object(container, PATH("counters"));

	show_container_heading(container);
	if (has_several(members))
		show_each(container, "members", show_member);
	show_each(container, "members", show_problem);
	show_each(container, "ports", show_port);
	show_each(container, "sockets", show_socket);
	if (unlisted > 0)
		say("  and %lld more sockets", unlisted);
	for (guint i = 0; i < json_list_length(engine_ports); i++)
		show_engine_port(json_array_get_string_element(engine_ports, i));
	show_each(container, "slowListeners", show_slow_listener);
	show_each(container, "kept", show_kept);
	show_each(container, "refusals", show_refusal);
	say("  so far      %lld connections and %lld listeners switched, %lld connections relayed, %lld refused",
	    get_number(counters, "connects") + get_number(counters, "accepts"),
	    get_number(counters, "listeners"), get_number(counters, "relays"),
	    get_number(counters, "refused"));
	show_bytes(counters);
}

static void show_waiting(JsonObject *registration)
{
	JsonArray *ports = json_get_list(registration, "publish", G_TYPE_STRING);

	say("%s (%s, with no container yet)", json_get_text(registration, "id"),
	    json_get_text(registration, "kind"));
	for (guint i = 0; i < json_list_length(ports); i++)
		say("  port        %s, reserved", json_array_get_string_element(ports, i));
}

static void show_unswitched(JsonObject *container)
{
	show_heading(json_get_text(container, "id"), container);
	say("  unswitched  bypass4netns does not serve this container; %s",
	    json_get_text(container, "advice"));
}

void show_status(JsonObject *status)
{
	show_each(status, "containers", show_container);
	show_each(status, "waiting", show_waiting);
	show_each(status, "unswitched", show_unswitched);
}

static const char *or_dash(JsonObject *object, const char *name)
{
	return *json_get_text(object, name) ? json_get_text(object, name) : "-";
}

void show_event(JsonObject *event)
{
	g_autoptr(GDateTime) utc = g_date_time_new_from_iso8601(json_get_text(event, "time"), NULL);
	g_autoptr(GDateTime) local = utc ? g_date_time_to_local(utc) : g_date_time_new_now_local();
	g_autofree char *time = g_date_time_format(local, "%F %T.%f");
	g_autofree char *id = g_strndup(json_get_text(event, "id"), 12);
	const char *name = json_get_text(event, "name"), *cause = json_get_text(event, "cause");

	if (json_object_has_member(event, "missed"))
		say("%.23s missed %lld events, which were not read in time", time,
		    get_number(event, "missed"));
	else
		say("%.23s %s %s %s %s %s %s %s%s%s", time, *name ? name : id,
		    or_dash(event, "process"), json_get_text(event, "protocol"),
		    or_dash(event, "local"),
		    g_str_equal(json_get_text(event, "direction"), "in") ? "<-" : "->",
		    or_dash(event, "peer"), json_get_text(event, "outcome"), *cause ? ": " : "",
		    cause);
}

/* json-glib leaves C1 controls as they are. They occur only in strings, where they can be escaped.
 */
void show_json(JsonObject *object, bool pretty)
{
	g_autofree char *text = json_print_object(object, pretty);
	g_auto(GStrv) lines = g_strsplit(text, "\n", -1);

	for (GStrv line = lines; *line; line++) {
		g_autofree char *escaped = cli_escape_controls(*line, "\\u%04x");

		puts(escaped);
	}
}
