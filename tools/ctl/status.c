/* b4nsctl status. Each container is a request of its own, so that the daemon is never held long. */
#include <stdio.h>

#include "common/cli.h"
#include "ctl.h"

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
}

/* Each state of a port, and what it means for those who call the port. */
static const char *explain_state(const char *state)
{
	if (g_str_equal(state, "idle"))
		return "nothing in the container listens on it yet";
	if (g_str_equal(state, "switched"))
		return "the program listens on a host socket";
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

static void show_slow_listener(JsonObject *listener)
{
	say("  slow path   the listener on %s is not switched: %s",
	    json_get_text(listener, "address"), json_get_text(listener, "reason"));
}

static void show_kept(JsonObject *kept)
{
	long long count = get_number(kept, "count");

	say("  unswitched  %lld socket%s stayed in the container: %s", count, count == 1 ? "" : "s",
	    json_get_text(kept, "reason"));
}

static void show_container(JsonObject *container)
{
	JsonArray *members = json_get_list(container, "members", JSON_TYPE_OBJECT);
	JsonArray *engine_ports = json_get_list(container, "enginePorts", G_TYPE_STRING);
	long long unlisted =
		get_number(container, "socketCount") -
		json_list_length(json_get_list(container, "sockets", JSON_TYPE_OBJECT));
	const char *name =
		json_list_length(members) == 1 ?
			json_get_text(json_array_get_object_element(members, 0), "name") :
			"";
	JsonObject *counters = json_find_object(container, PATH("counters"));

	say("%s%s%s", json_get_text(container, "id"), *name ? " " : "", name);
	if (json_list_length(members) > 1)
		show_each(container, "members", show_member);
	show_each(container, "members", show_problem);
	show_each(container, "ports", show_port);
	show_each(container, "sockets", show_socket);
	if (unlisted > 0)
		say("  and %lld more sockets", unlisted);
	for (guint i = 0; i < json_list_length(engine_ports); i++) {
		const char *port = json_array_get_string_element(engine_ports, i);

		say("  slow path   port %s " CLI_ENGINE_PORT_ADVICE, port, port);
	}
	show_each(container, "slowListeners", show_slow_listener);
	show_each(container, "kept", show_kept);
	if (counters)
		say("  so far      %lld connections and %lld listeners switched, %lld connections relayed, %lld refused",
		    get_number(counters, "connects"), get_number(counters, "listeners"),
		    get_number(counters, "relays"), get_number(counters, "refused"));
}

static void show_waiting(JsonObject *registration)
{
	JsonArray *ports = json_get_list(registration, "publish", G_TYPE_STRING);

	say("%s (%s, with no container yet)", json_get_text(registration, "id"),
	    json_get_text(registration, "kind"));
	for (guint i = 0; i < json_list_length(ports); i++)
		say("  port        %s, reserved", json_array_get_string_element(ports, i));
}

/* Returns whether a daemon is there. A container that ends meanwhile is left out. */
static bool collect(const char *socket, JsonArray *containers, JsonArray *waiting)
{
	g_autoptr(GError) error = NULL;
	g_autoptr(JsonObject) status = client_request(socket, "GET", "/v1/status", NULL, &error);
	JsonArray *list = json_get_list(status, "containers", JSON_TYPE_OBJECT);

	if (!status && client_found_no_daemon(error))
		return false;
	for (guint i = 0; !error && i < json_list_length(list); i++) {
		g_autofree char *path = client_path(
			"containers", json_get_text(json_array_get_object_element(list, i), "id"),
			"");
		JsonObject *container = client_request(socket, "GET", path, NULL, &error);

		if (container)
			json_array_add_object_element(containers, container);
		else if (error->code == 404)
			g_clear_error(&error);
	}
	if (error)
		cli_die(EXIT_FAILURE, "%s", error->message);
	list = json_get_list(status, "waiting", JSON_TYPE_OBJECT);
	for (guint i = 0; i < json_list_length(list); i++)
		json_array_add_element(waiting, json_array_dup_element(list, i));
	return true;
}

/* json-glib leaves C1 controls as they are. They occur only in strings, where they can be escaped.
 */
static void print_json(JsonObject *object)
{
	g_autofree char *text = json_print_object(object, true);
	g_auto(GStrv) lines = g_strsplit(text, "\n", -1);

	for (GStrv line = lines; *line; line++) {
		g_autofree char *escaped = cli_escape_controls(*line, "\\u%04x");

		puts(escaped);
	}
}

int status_main(int argc, char **argv)
{
	gboolean json = FALSE, found = FALSE;
	const GOptionEntry entries[] = {
		{ "json", 0, 0, G_OPTION_ARG_NONE, &json, "Print JSON", NULL },
		{ 0 },
	};
	g_autoptr(JsonObject) all = json_object_new();
	JsonArray *containers = json_array_new(), *waiting = json_array_new();
	g_auto(GStrv) sockets = NULL;

	json_object_set_array_member(all, "containers", containers);
	json_object_set_array_member(all, "waiting", waiting);
	ctl_parse("[CONTAINER...]", "Shows what is switched, what is not, and why.", entries, 0,
		  G_MAXINT, &argc, &argv);
	sockets = ctl_list_sockets();
	for (int i = 1; i < argc; i++)
		json_array_add_object_element(containers, ctl_ask_about(argv[i], "GET", "", NULL));
	for (GStrv socket = sockets; argc == 1 && *socket; socket++)
		found |= collect(*socket, containers, waiting);
	if (argc == 1 && !found)
		ctl_miss_daemon(sockets);
	if (json) {
		print_json(all);
	} else if (!json_list_length(containers) && !json_list_length(waiting)) {
		puts("The daemon has no containers.");
	} else {
		show_each(all, "containers", show_container);
		show_each(all, "waiting", show_waiting);
	}
	return 0;
}
