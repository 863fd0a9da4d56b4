/* b4nsctl status. Each container is a request of its own, so that the daemon is never held long. */
#include <stdio.h>

#include "common/cli.h"
#include "ctl.h"
#include "notes.h"
#include "running.h"
#include "show.h"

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
	if (*json_get_text(status, "problem"))
		cli_say(B4NS_LOG_WARNING, "the daemon does not use its config file: %s",
			json_get_text(status, "problem"));
	if (json_get_flag(status, "stopped"))
		cli_say(B4NS_LOG_WARNING,
			"the daemon was stopped, and ends with its last container");
	list = json_get_list(status, "waiting", JSON_TYPE_OBJECT);
	for (guint i = 0; i < json_list_length(list); i++)
		json_array_add_element(waiting, json_array_dup_element(list, i));
	return true;
}

static bool has_port(JsonObject *container, unsigned int port)
{
	JsonArray *ports = json_get_list(container, "ports", JSON_TYPE_OBJECT);

	for (guint i = 0; i < json_list_length(ports); i++) {
		JsonObject *one = json_array_get_object_element(ports, i);

		if (json_get_number(one, "container") == port &&
		    g_str_equal(json_get_text(one, "protocol"), "tcp"))
			return true;
	}
	return false;
}

/* The daemon has not heard of a port that a forwarder has which the hook does not know. */
static void mark_forwarded(JsonObject *container, const struct running *member)
{
	JsonArray *listeners = json_get_list(container, "slowListeners", JSON_TYPE_OBJECT);

	for (guint i = 0; i < json_list_length(listeners); i++) {
		JsonObject *listener = json_array_get_object_element(listeners, i);
		const char *colon = strrchr(json_get_text(listener, "address"), ':');
		unsigned int port = colon ? (unsigned int)g_ascii_strtoull(colon + 1, NULL, 10) : 0;

		if (json_get_number(listener, "code") == B4NS_REASON_NOT_PUBLISHED &&
		    running_publishes(member, port) && !has_port(container, port))
			json_object_set_boolean_member(listener, "engineForwards", true);
	}
}

/* Gives the members their engine's names, and returns the set of their ids. */
static GHashTable *name_members(JsonArray *containers)
{
	GHashTable *ids = g_hash_table_new(g_str_hash, g_str_equal);

	for (guint i = 0; i < json_list_length(containers); i++) {
		JsonArray *members = json_get_list(json_array_get_object_element(containers, i),
						   "members", JSON_TYPE_OBJECT);

		for (guint j = 0; j < json_list_length(members); j++) {
			JsonObject *member = json_array_get_object_element(members, j);
			const struct running *known = running_find_id(json_get_text(member, "id"));
			g_autofree char *note = notes_get(json_get_text(member, "id"));

			/* A note on ports is of no interest for a container that has none. */
			if (note && g_str_equal(json_get_text(member, "kind"), "container") &&
			    !(known && !strstr(known->ports, "->") &&
			      g_str_has_prefix(note, NOTE_ON_PORTS)))
				json_object_set_string_member(member, "advice", note);
			if (!known)
				continue;
			g_hash_table_add(ids, known->id);
			mark_forwarded(json_array_get_object_element(containers, i), known);
			json_object_set_string_member(member, "name", known->name);
			json_object_set_string_member(member, "pod", known->pod);
		}
	}
	return ids;
}

/* With a word, only those that it names. */
static void add_unswitched(JsonArray *list, GHashTable *served, const char *word)
{
	g_autoptr(GPtrArray) meant = running_list_called(word);

	for (guint i = 0; i < meant->len; i++) {
		const struct running *one = meant->pdata[i];

		if (!g_hash_table_contains(served, one->id) &&
		    (!one->is_infra || (word && meant->len == 1)))
			json_array_add_object_element(list, running_describe_unswitched(one));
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
	JsonArray *unswitched = json_array_new();
	g_autoptr(GHashTable) served = NULL;
	g_auto(GStrv) sockets = NULL;

	json_object_set_array_member(all, "containers", containers);
	json_object_set_array_member(all, "waiting", waiting);
	json_object_set_array_member(all, "unswitched", unswitched);
	ctl_parse("[CONTAINER...]", "Shows what is switched, what is not, and why.", entries, 0,
		  G_MAXINT, &argc, &argv);
	sockets = ctl_list_sockets();
	/* Before the daemon is asked, or a container that starts in between would seem unswitched.
	 */
	running_list();
	for (int i = 1; i < argc; i++) {
		JsonObject *container = ctl_ask_about(argv[i], "GET", "", NULL);

		if (container)
			json_array_add_object_element(containers, container);
	}
	for (GStrv socket = sockets; argc == 1 && *socket; socket++)
		found |= collect(*socket, containers, waiting);
	served = name_members(containers);
	for (int i = 1; i < argc; i++)
		add_unswitched(unswitched, served, argv[i]);
	/* With --listener, the others may well have a daemon that was not asked. */
	if (argc == 1 && g_strv_length(sockets) > 1)
		add_unswitched(unswitched, served, NULL);

	if (json && (found || argc > 1))
		show_json(all, true);
	else if (!json)
		show_status(all);
	if (argc == 1 && !found)
		ctl_miss_daemon(sockets);
	if (!json && argc == 1 && !json_list_length(containers) && !json_list_length(waiting))
		puts("The daemon has no containers.");
	return 0;
}
