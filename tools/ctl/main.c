/* b4nsctl: looks into a running daemon, and changes its ports. This file finds the command. */
#include <stdio.h>

#include "common/cli.h"
#include "ctl.h"
#include "notes.h"
#include "running.h"
#include "setup.h"

static char *listener;

void ctl_parse(const char *usage, const char *summary, const GOptionEntry *entries, int least,
	       int most, int *argc, char ***argv)
{
	static const GOptionEntry shared[] = {
		{ "listener", 0, 0, G_OPTION_ARG_FILENAME, (void *)&listener,
		  "The daemon's socket (default: bypass4netns's and bypass4netnsd's)", "PATH" },
		{ 0 },
	};
	GOptionContext *parser = g_option_context_new(usage);

	g_option_context_set_summary(parser, summary);
	g_option_context_set_description(parser, "See b4nsctl(1).");
	g_option_context_add_main_entries(parser, shared, NULL);
	if (entries)
		g_option_context_add_main_entries(parser, entries, NULL);
	cli_parse_anywhere(parser, argc, argv);
	if (*argc - 1 > most)
		cli_die(EXIT_USAGE, "unexpected argument '%s'; see --help", (*argv)[most + 1]);
	if (*argc - 1 < least)
		cli_die(EXIT_USAGE, "expected %s", usage);
}

GStrv ctl_list_sockets(void)
{
	GStrv sockets = g_new0(char *, 3);

	sockets[0] = listener ? cli_check_listener(listener) : cli_default_listener();
	sockets[1] = listener ? NULL : cli_socket_of("bypass4netnsd");
	return sockets;
}

void ctl_miss_daemon(GStrv sockets)
{
	cli_die(EXIT_FAILURE, "no daemon is listening on %s", g_strjoinv(" or ", sockets));
}

/* Returns NULL if no daemon has it. *unknown then has the answer of one that is listening. */
static JsonObject *ask_daemons(const char *container, const char *method, const char *rest,
			       JsonObject *body, GError **unknown)
{
	g_autofree char *path = client_path("containers", container, rest);
	g_auto(GStrv) sockets = ctl_list_sockets();

	for (GStrv socket = sockets; *socket; socket++) {
		g_autoptr(GError) error = NULL;
		JsonObject *answer = client_request(*socket, method, path, body, &error);

		if (answer)
			return answer;
		if (error->code != 404 && !client_found_no_daemon(error))
			cli_die(error->code == 400 ? EXIT_USAGE : EXIT_FAILURE, "%s",
				error->message);
		if (error->code == 404 && !*unknown)
			*unknown = g_steal_pointer(&error);
	}
	return NULL;
}

JsonObject *ctl_ask_about(const char *container, const char *method, const char *rest,
			  JsonObject *body)
{
	g_autoptr(GPtrArray) meant = NULL;
	g_autoptr(GError) unknown = NULL;
	g_autofree char *note = NULL;
	JsonObject *answer = NULL;

	if (!*container)
		cli_die(EXIT_USAGE, "the container's id is empty");
	meant = running_list_called(container);
	for (guint i = 0; !answer && i < meant->len; i++)
		answer = ask_daemons(((struct running *)meant->pdata[i])->id, method, rest, body,
				     &unknown);
	if (meant->len)
		return answer;
	answer = ask_daemons(container, method, rest, body, &unknown);
	/* No engine lists a Kubernetes pod for us. */
	if (!answer && (note = notes_get(container)))
		cli_die(EXIT_FAILURE, "bypass4netns does not serve '%s': %s", container, note);
	if (!answer && !unknown)
		ctl_miss_daemon(ctl_list_sockets());
	if (!answer)
		cli_die(EXIT_FAILURE, "%s", unknown->message);
	return answer;
}

GPtrArray *ctl_find_ids(char **words)
{
	GPtrArray *ids = *words ? g_ptr_array_new_with_free_func(g_free) : NULL;

	for (; *words; words++) {
		g_autoptr(JsonObject) container = ctl_ask_about(*words, "GET", "", NULL);

		if (!container)
			cli_die(EXIT_FAILURE,
				"bypass4netns does not serve '%s'; see 'b4nsctl status'", *words);
		g_ptr_array_add(ids, g_strdup(json_get_text(container, "id")));
	}
	return ids;
}

bool ctl_is_among(JsonObject *object, const GPtrArray *ids)
{
	return !ids || g_ptr_array_find_with_equal_func(
			       (GPtrArray *)ids, json_get_text(object, "id"), g_str_equal, NULL);
}

static int change_ports(int argc, char **argv)
{
	g_autofree char *route = g_strconcat("/", argv[0], NULL), *joined = NULL, *ports = NULL;
	g_autoptr(JsonObject) body = json_object_new(), answer = NULL;

	ctl_parse("CONTAINER [IP:]HOST:CONTAINER[/tcp|/udp]...",
		  "Changes a running container's ports: all of these, or none.", NULL, 2, G_MAXINT,
		  &argc, &argv);
	joined = g_strjoinv(",", argv + 2);
	ports = g_utf8_make_valid(joined, -1);
	json_object_set_string_member(body, "ports", ports);
	answer = ctl_ask_about(argv[1], "POST", route, body);
	if (!answer)
		cli_die(EXIT_FAILURE, "bypass4netns does not serve '%s'; see 'b4nsctl status'",
			argv[1]);
	return 0;
}

static const struct command {
	const char *name;
	int (*run)(int argc, char **argv);
	const char *help;
} commands[] = {
	{ "status", status_main, "Show what is switched, what is not, and why" },
	{ "stats", stats_main, "Show each container's connections and bytes" },
	{ "metrics", metrics_main, "Print the same for Prometheus" },
	{ "events", events_main, "Follow connections as they happen" },
	{ "publish", change_ports, "Add ports to a running container" },
	{ "unpublish", change_ports, "Take ports from a running container" },
	{ "doctor", doctor_main, "Check this machine, and switch a real connection" },
	{ "setup", setup_main, "Make an engine use bypass4netns" },
	{ NULL },
};

int main(int argc, char **argv)
{
	GOptionContext *parser = g_option_context_new("COMMAND [ARGUMENT...]");
	g_autoptr(GString) summary = g_string_new("Commands, each with its own --help:");

	g_set_prgname("b4nsctl");
	for (const struct command *command = commands; command->name; command++)
		g_string_append_printf(summary, "\n  %-11s%s", command->name, command->help);
	g_option_context_set_summary(parser, summary->str);
	g_option_context_set_description(parser, "See b4nsctl(1).");
	cli_parse(parser, &argc, &argv);
	if (argc < 2)
		cli_die(EXIT_USAGE, "expected a command; see --help");
	for (const struct command *command = commands; command->name; command++)
		if (g_str_equal(command->name, argv[1]))
			return command->run(argc - 1, argv + 1);
	cli_die(EXIT_USAGE, "unknown command '%s'; see --help", argv[1]);
}
