/* b4nsctl stats and metrics: the containers' totals. */
#include <stdio.h>
#include <unistd.h>

#include "common/cli.h"
#include "common/client.h"
#include "common/metrics.h"
#include "ctl.h"
#include "json.h"
#include "show.h"

enum { NAME_WIDTH = 24, SHORT_ID = 12 };

/* The containers of both daemons, or those of them that have these ids. */
static JsonArray *collect(const GPtrArray *ids)
{
	g_auto(GStrv) sockets = ctl_list_sockets();
	JsonArray *all = json_array_new();
	bool found = false;

	for (GStrv socket = sockets; *socket; socket++) {
		g_autoptr(GError) error = NULL;
		g_autoptr(JsonObject) status =
			client_request(*socket, "GET", "/v1/status", NULL, &error);
		JsonArray *list = json_get_list(status, "containers", JSON_TYPE_OBJECT);

		if (!status && !client_found_no_daemon(error))
			cli_die(EXIT_FAILURE, "%s", error->message);
		found |= status != NULL;
		for (guint i = 0; i < json_list_length(list); i++)
			if (ctl_is_among(json_array_get_object_element(list, i), ids))
				json_array_add_element(all, json_array_dup_element(list, i));
	}
	if (!found)
		ctl_miss_daemon(sockets);
	return all;
}

int metrics_main(int argc, char **argv)
{
	g_autoptr(JsonArray) containers = NULL;
	g_autofree char *text = NULL;

	ctl_parse("", "Prints the containers' totals in Prometheus's text format.", NULL, 0, 0,
		  &argc, &argv);
	containers = collect(NULL);
	text = metrics_print(containers);
	return fputs(text, stdout) < 0 || fflush(stdout) != 0;
}

static gint64 add_up(JsonObject *counters, const char *const *names)
{
	gint64 sum = 0;

	for (; *names; names++)
		sum += json_get_number(counters, *names);
	return sum;
}

static JsonObject *summarize(JsonObject *container)
{
	JsonObject *counters = json_find_object(container, PATH("counters"));
	JsonObject *row = json_object_new();

	json_object_set_string_member(row, "id", json_get_text(container, "id"));
	json_object_set_string_member(row, "name", json_get_text(container, "name"));
	json_object_set_int_member(row, "sent",
				   add_up(counters, PATH("sent", "relaySent", "linkSent")));
	json_object_set_int_member(
		row, "received",
		add_up(counters, PATH("received", "relayReceived", "linkReceived")));
	json_object_set_boolean_member(row, "lowerBound",
				       json_get_number(counters, "uncounted") > 0);
	json_object_set_member(row, "counters", json_object_dup_member(container, "counters"));
	return row;
}

static void print_size(gint64 bytes, const char *before, const char *after)
{
	g_autofree char *size = g_format_size((guint64)MAX(bytes, 0));
	g_autofree char *cell = g_strconcat(before, size, after, NULL);

	printf(" %*s", 12 + (int)strlen(cell) - (int)g_utf8_strlen(cell, -1), cell);
}

/* before is its row of this many microseconds ago, or NULL. */
static void print_row(JsonObject *row, JsonObject *before, gint64 elapsed)
{
	JsonObject *counters = json_find_object(row, PATH("counters"));
	g_autofree char *id = g_strndup(json_get_text(row, "id"), SHORT_ID);
	g_autofree char *name =
		cli_printable(*json_get_text(row, "name") ? json_get_text(row, "name") : id);
	gint64 all = add_up(row, PATH("sent", "received"));

	printf("%s%*s %6lld %9lld %9lld %8lld", name,
	       (int)MAX(NAME_WIDTH - g_utf8_strlen(name, -1), 0), "",
	       (long long)json_get_number(counters, "open"),
	       (long long)add_up(counters, PATH("accepts", "relays")),
	       (long long)add_up(counters, PATH("connects", "kept")),
	       (long long)json_get_number(counters, "refused"));
	for (const char *const *way = PATH("received", "sent"); *way; way++)
		print_size(json_get_number(row, *way), json_get_flag(row, "lowerBound") ? ">=" : "",
			   "");
	printf(" %8.0f%%",
	       100.0 * (double)add_up(counters, PATH("sent", "received")) / (double)MAX(all, 1));
	for (const char *const *way = PATH("received", "sent"); before && *way; way++)
		print_size((json_get_number(row, *way) - json_get_number(before, *way)) *
				   G_USEC_PER_SEC / elapsed,
			   "", "/s");
	putchar('\n');
}

static void print_table(JsonObject *rows, JsonObject *before, gint64 elapsed)
{
	g_autoptr(GList) ids = json_object_get_members(rows);

	printf("%-*s %6s %9s %9s %8s %12s %12s %9s", NAME_WIDTH, "NAME", "OPEN", "INBOUND",
	       "OUTBOUND", "REFUSED", "RECEIVED", "SENT", "SWITCHED");
	printf(before ? " %12s %12s\n" : "\n", "RECEIVING", "SENDING");
	for (const GList *id = ids; id; id = id->next)
		print_row(json_find_object(rows, PATH(id->data)),
			  json_find_object(before, PATH(id->data)), elapsed);
}

int stats_main(int argc, char **argv)
{
	gboolean json = FALSE, once = FALSE;
	const GOptionEntry entries[] = {
		{ "no-stream", 0, 0, G_OPTION_ARG_NONE, &once, "Print once, and exit", NULL },
		{ "json", 0, 0, G_OPTION_ARG_NONE, &json, "Print a line of JSON each time", NULL },
		{ 0 },
	};
	g_autoptr(JsonObject) before = NULL;
	g_autoptr(GPtrArray) ids = NULL;

	ctl_parse("[CONTAINER...]", "Shows the containers' traffic, anew every second.", entries, 0,
		  G_MAXINT, &argc, &argv);
	ids = ctl_find_ids(argv + 1);
	for (gint64 last = 0;; g_usleep(G_USEC_PER_SEC)) {
		g_autoptr(JsonArray) containers = collect(ids);
		g_autoptr(JsonObject) all = json_object_new(), rows = json_object_new();
		JsonArray *list = json_add_list(all, "containers");
		gint64 now = g_get_monotonic_time();

		for (guint i = 0; i < json_list_length(containers); i++) {
			JsonObject *row = summarize(json_array_get_object_element(containers, i));

			json_array_add_object_element(list, row);
			json_object_set_object_member(rows, json_get_text(row, "id"),
						      json_object_ref(row));
		}
		if (!json && !once && isatty(STDOUT_FILENO))
			fputs("\033[H\033[2J", stdout);
		if (json)
			show_json(all, false);
		else
			print_table(rows, before, now - last);
		if (fflush(stdout) != 0 || once)
			return ferror(stdout) != 0;
		g_clear_pointer(&before, json_object_unref);
		before = g_steal_pointer(&rows);
		last = now;
	}
}
