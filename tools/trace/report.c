/* The report, for people or in JSON. Each socket is written by itself, as there may be millions. */
#include "report.h"

#include <inttypes.h>

#include "json.h"

static void add_count(JsonObject *object, const char *name, guint64 count)
{
	json_object_set_int_member(object, name, json_get_number(object, name) + (gint64)count);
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
	add_count(object, "count", step->count);
	add_count(object, "bytes", step->bytes);
	add_count(object, "failures", step->failures);
	json_object_set_string_member(object, "error",
				      step->failures ? error_name(step->error) : NULL);
	add_count(object, "traps", step->traps);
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
	add_count(object, "traps", life_count_traps(life));
	json_object_set_array_member(object, "life", steps);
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
		add_count(object, names[i], b4ns_container_get_counter(container, i));
	return object;
}

static void add_to_pattern(JsonObject *pattern, const struct life *life)
{
	add_count(pattern, "sockets", 1);
	add_count(pattern, "traps", life_count_traps(life));
	for (guint i = 0; i < life->steps->len; i++) {
		const struct step *step = life->steps->pdata[i];

		if (step->traps)
			add_count(json_find_object(pattern, PATH("trapped")), step->call,
				  step->traps);
	}
}

static int commonest_first(const void *a, const void *b)
{
	return (int)(json_get_number(*(JsonObject *const *)b, "sockets") -
		     json_get_number(*(JsonObject *const *)a, "sockets"));
}

/* Sums up the sockets that have one protocol, role and verdict, in a JsonObject for each. */
static GPtrArray *find_patterns(const struct ledger *ledger)
{
	GPtrArray *patterns = g_ptr_array_new_with_free_func((GDestroyNotify)json_object_unref);
	g_autoptr(GHashTable) by_kind =
		g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);

	for (guint i = 0; i < ledger->lives->len; i++) {
		const struct life *life = ledger->lives->pdata[i];
		g_autofree char *kind = g_strjoin(" ", life->protocol, role_name(life->role),
						  life_explain(life), NULL);
		JsonObject *pattern = g_hash_table_lookup(by_kind, kind);

		if (!pattern) {
			pattern = describe_kind(life);
			json_object_set_object_member(pattern, "trapped", json_object_new());
			g_hash_table_insert(by_kind, g_steal_pointer(&kind), pattern);
			g_ptr_array_add(patterns, pattern);
		}
		add_to_pattern(pattern, life);
	}
	g_ptr_array_sort(patterns, commonest_first);
	return patterns;
}

/* Takes the object. */
static void print_object(FILE *out, const char *before, JsonObject *object)
{
	g_autofree char *text = json_print_object(object, false);

	fprintf(out, "%s%s", before, text);
	json_object_unref(object);
}

void report_json(FILE *out, const struct ledger *ledger, bool summary,
		 const struct b4ns_container *container)
{
	g_autoptr(GPtrArray) patterns = find_patterns(ledger);

	fputc('{', out);
	if (!summary) {
		fputs("\"sockets\":[", out);
		for (guint i = 0; i < ledger->lives->len; i++)
			print_object(out, i ? ",\n" : "\n", describe_life(ledger->lives->pdata[i]));
		fputs("],\n", out);
	}
	fputs("\"patterns\":[", out);
	for (guint i = 0; i < patterns->len; i++)
		print_object(out, i ? ",\n" : "\n", json_object_ref(patterns->pdata[i]));
	fprintf(out, "],\n\"other_traps\":%" G_GUINT64_FORMAT, ledger->other_traps);
	print_object(out, ",\n\"counters\":", describe_counters(container));
	fputs("}\n", out);
}

static void print_count(FILE *out, const char *before, guint64 count, const char *noun)
{
	fprintf(out, "%s%" PRIu64 " %s%s", before, count, noun, count == 1 ? "" : "s");
}

static void print_verdict(FILE *out, const char *reason)
{
	fprintf(out, "%s%s\n", reason ? "stays: " : "switched", reason ? reason : "");
}

static void print_step(FILE *out, const struct step *step)
{
	fprintf(out, "  %-14s %s", class_name(step->group), step->call);
	if (step->detail)
		fprintf(out, " %s", step->detail);
	if (step->count > 1)
		print_count(out, ", ", step->count, "time");
	if (step->bytes)
		print_count(out, ", ", step->bytes, "byte");
	if (step->failures && step->count > 1)
		fprintf(out, ", %" PRIu64 " failed", step->failures);
	if (step->failures)
		fprintf(out, " (%s)", error_name(step->error));
	if (step->traps)
		print_count(out, ", ", step->traps, "trap");
	fputc('\n', out);
}

static void print_life(FILE *out, const struct life *life)
{
	fprintf(out, "socket %u, %s %s, in %s[%d]: ", life->number, life->protocol,
		role_name(life->role), life->program, g_array_index(life->holders, pid_t, 0));
	print_verdict(out, life_explain(life));
	for (guint i = 0; i < life->steps->len; i++)
		print_step(out, life->steps->pdata[i]);
	fputc('\n', out);
}

static void print_pattern(FILE *out, JsonObject *pattern)
{
	g_autofree char *name = g_strjoin(" ", json_get_text(pattern, "protocol"),
					  json_get_text(pattern, "role"), NULL);
	JsonObject *trapped = json_find_object(pattern, PATH("trapped"));
	g_autoptr(GList) calls = json_object_get_members(trapped);
	double sockets = (double)json_get_number(pattern, "sockets");

	fprintf(out, "%7.0f  %-23s %10.1f  ", sockets, name,
		(double)json_get_number(pattern, "traps") / sockets);
	print_verdict(out, json_find_string(pattern, PATH("reason")));
	for (const GList *call = calls; call; call = call->next)
		fprintf(out, "%11s%-21s %10.1f\n", "", (const char *)call->data,
			(double)json_get_number(trapped, call->data) / sockets);
}

void report_text(FILE *out, const struct ledger *ledger, bool summary)
{
	g_autoptr(GPtrArray) patterns = find_patterns(ledger);
	guint64 switched = 0, traps = ledger->other_traps;

	for (guint i = 0; i < ledger->lives->len; i++) {
		const struct life *life = ledger->lives->pdata[i];

		switched += life->switched;
		traps += life_count_traps(life);
		if (!summary)
			print_life(out, life);
	}
	if (patterns->len)
		fprintf(out, "%7s  %-23s %10s  %s\n", "sockets", "pattern", "traps each",
			"verdict");
	for (guint i = 0; i < patterns->len; i++)
		print_pattern(out, patterns->pdata[i]);
	print_count(out, "", ledger->lives->len, "socket");
	fprintf(out, ", %" PRIu64 " switched", switched);
	print_count(out, "; ", traps, "trap");
	fprintf(out, ", %" PRIu64 " not about a socket\n", ledger->other_traps);
}
