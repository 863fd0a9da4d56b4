/* The report for programs. Each socket is made and written by itself, as there may be millions. */
#include <json-glib/json-glib.h>

#include "pattern.h"
#include "report.h"

static void set_count(JsonObject *object, const char *name, guint64 count)
{
	json_object_set_int_member(object, name, (gint64)count);
}

/* Takes the object. */
static void print_object(FILE *out, const char *before, JsonObject *object)
{
	g_autoptr(JsonNode) node = json_node_new(JSON_NODE_OBJECT);
	g_autofree char *text = NULL;

	json_node_take_object(node, object);
	text = json_to_string(node, FALSE);
	fprintf(out, "%s%s", before, text);
}

static JsonObject *describe_kind(const struct life *life)
{
	JsonObject *object = json_object_new();

	json_object_set_string_member(object, "protocol", life->protocol);
	json_object_set_string_member(object, "role", role_name(life->role));
	json_object_set_boolean_member(object, "switched", life->switched);
	json_object_set_string_member(object, "reason", life_explain(life));
	return object;
}

static JsonObject *describe_step(const struct step *step)
{
	JsonObject *object = json_object_new();

	json_object_set_string_member(object, "class", class_name(step->group));
	json_object_set_string_member(object, "call", step->call);
	json_object_set_string_member(object, "detail", step->detail);
	set_count(object, "count", step->count);
	set_count(object, "bytes", step->bytes);
	set_count(object, "failures", step->failures);
	json_object_set_string_member(object, "error",
				      step->failures ? error_name(step->error) : NULL);
	set_count(object, "traps", step->traps);
	return object;
}

static JsonObject *describe_life(const struct life *life)
{
	JsonArray *pids = json_array_new(), *steps = json_array_new();
	JsonObject *object = describe_kind(life);

	for (guint i = 0; i < life->holders->len; i++)
		json_array_add_int_element(pids, g_array_index(life->holders, pid_t, i));
	for (guint i = 0; i < life->steps->len; i++)
		json_array_add_object_element(steps, describe_step(life->steps->pdata[i]));
	json_object_set_string_member(object, "program", life->program);
	json_object_set_array_member(object, "pids", pids);
	set_count(object, "traps", life_count_traps(life));
	json_object_set_array_member(object, "life", steps);
	return object;
}

static JsonObject *describe_pattern(const struct pattern *pattern)
{
	JsonObject *object = describe_kind(pattern->first), *calls = json_object_new();

	for (guint i = 0; i < pattern->trapped->len; i++) {
		const struct trapped_call *trapped =
			&g_array_index(pattern->trapped, struct trapped_call, i);

		set_count(calls, trapped->call, trapped->traps);
	}
	set_count(object, "sockets", pattern->sockets);
	set_count(object, "traps", pattern->traps);
	json_object_set_object_member(object, "trapped", calls);
	return object;
}

static JsonObject *describe_counters(const struct b4ns_container *container)
{
	static const char *const names[] = { [B4NS_COUNTER_CALLS] = "calls",
					     [B4NS_COUNTER_CONNECTS] = "connects",
					     [B4NS_COUNTER_LISTENERS] = "listeners",
					     [B4NS_COUNTER_RELAYS] = "relays",
					     [B4NS_COUNTER_REFUSED] = "refused" };
	JsonObject *object = json_object_new();

	for (size_t i = 0; i < G_N_ELEMENTS(names); i++)
		set_count(object, names[i], b4ns_container_get_counter(container, i));
	return object;
}

void report_json(FILE *out, const struct ledger *ledger, bool summary,
		 const struct b4ns_container *container)
{
	g_autoptr(GArray) patterns = patterns_find(ledger);

	fputc('{', out);
	if (!summary) {
		fputs("\"sockets\":[", out);
		for (guint i = 0; i < ledger->lives->len; i++)
			print_object(out, i ? ",\n" : "\n", describe_life(ledger->lives->pdata[i]));
		fputs("],\n", out);
	}
	fputs("\"patterns\":[", out);
	for (guint i = 0; i < patterns->len; i++)
		print_object(out, i ? ",\n" : "\n",
			     describe_pattern(&g_array_index(patterns, struct pattern, i)));
	fprintf(out, "],\n\"other_traps\":%" G_GUINT64_FORMAT, ledger->other_traps);
	print_object(out, ",\n\"counters\":", describe_counters(container));
	fputs("}\n", out);
}
