/* The containers' totals for Prometheus. */
#include "metrics.h"

#include "cli.h"
#include "json.h"

static const struct metric {
	const char *name, *help;
	struct {
		const char *counter, *labels;
	} samples[8];
} metrics[] = {
	{ "bytes_total",
	  "Bytes carried. Those on the link include headers.",
	  { { "sent", ",direction=\"out\",path=\"switched\"" },
	    { "received", ",direction=\"in\",path=\"switched\"" },
	    { "relaySent", ",direction=\"out\",path=\"relayed\"" },
	    { "relayReceived", ",direction=\"in\",path=\"relayed\"" },
	    { "linkSent", ",direction=\"out\",path=\"link\"" },
	    { "linkReceived", ",direction=\"in\",path=\"link\"" } } },
	{ "connections_total",
	  "Connections, by what became of them. Each refused datagram counts as one.",
	  { { "connects", ",direction=\"out\",outcome=\"switched\"" },
	    { "accepts", ",direction=\"in\",outcome=\"switched\"" },
	    { "relays", ",direction=\"in\",outcome=\"relayed\"" },
	    { "kept", ",direction=\"out\",outcome=\"kept\"" },
	    { "refusedConnects", ",direction=\"out\",outcome=\"refused\"" },
	    { "refusedClients", ",direction=\"in\",outcome=\"refused\"" } } },
	{ "open_connections", "Switched connections that are open now.", { { "open", "" } } },
	{ "uncounted_connections_total",
	  "Switched connections of which some bytes may be missing from the totals.",
	  { { "uncounted", "" } } },
	{ "trapped_calls_total", "System calls that waited for the daemon.", { { "calls", "" } } },
};

static void add_label(GString *text, JsonObject *container, const char *name)
{
	g_autofree char *printable = cli_printable(json_get_text(container, name));
	g_autoptr(GString) value = g_string_new(printable);

	g_string_replace(value, "\\", "\\\\", 0);
	g_string_replace(value, "\"", "\\\"", 0);
	g_string_append_printf(text, "%s=\"%s\"", name, value->str);
}

static void add_samples(GString *text, const struct metric *metric, JsonObject *container)
{
	JsonObject *counters = json_find_object(container, PATH("counters"));

	for (size_t i = 0; metric->samples[i].counter; i++) {
		g_string_append_printf(text, "bypass4netns_%s{", metric->name);
		add_label(text, container, "id");
		add_label(g_string_append_c(text, ','), container, "name");
		g_string_append_printf(text, "%s} %" G_GINT64_FORMAT "\n",
				       metric->samples[i].labels,
				       json_get_number(counters, metric->samples[i].counter));
	}
}

char *metrics_print(JsonArray *containers)
{
	GString *text = g_string_new(NULL);

	for (const struct metric *metric = metrics; metric < metrics + G_N_ELEMENTS(metrics);
	     metric++) {
		g_string_append_printf(
			text, "# HELP bypass4netns_%s %s\n# TYPE bypass4netns_%s %s\n",
			metric->name, metric->help, metric->name,
			g_str_has_suffix(metric->name, "_total") ? "counter" : "gauge");
		for (guint i = 0; i < json_list_length(containers); i++)
			add_samples(text, metric, json_array_get_object_element(containers, i));
	}
	return g_string_free(text, FALSE);
}
