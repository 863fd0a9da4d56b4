/* Sums the sockets up. */
#include "pattern.h"

static void clear_pattern(void *pattern)
{
	g_array_unref(((struct pattern *)pattern)->trapped);
}

static struct pattern *find_or_add(GArray *patterns, const struct life *life)
{
	struct pattern added = { life };

	for (guint i = 0; i < patterns->len; i++) {
		struct pattern *pattern = &g_array_index(patterns, struct pattern, i);

		if (pattern->first->protocol == life->protocol &&
		    pattern->first->role == life->role &&
		    g_strcmp0(life_explain(pattern->first), life_explain(life)) == 0)
			return pattern;
	}
	added.trapped = g_array_new(FALSE, FALSE, sizeof(struct trapped_call));
	g_array_append_val(patterns, added);
	return &g_array_index(patterns, struct pattern, patterns->len - 1);
}

static void add_traps(struct pattern *pattern, const struct step *step)
{
	struct trapped_call added = { step->call, step->traps };

	pattern->traps += step->traps;
	for (guint i = 0; i < pattern->trapped->len; i++) {
		struct trapped_call *known =
			&g_array_index(pattern->trapped, struct trapped_call, i);

		if (g_str_equal(known->call, step->call)) {
			known->traps += step->traps;
			return;
		}
	}
	if (step->traps)
		g_array_append_val(pattern->trapped, added);
}

static int commonest_first(const void *a, const void *b)
{
	const struct pattern *first = a, *second = b;

	return (first->sockets < second->sockets) - (first->sockets > second->sockets);
}

GArray *patterns_find(const struct ledger *ledger)
{
	GArray *patterns = g_array_new(FALSE, FALSE, sizeof(struct pattern));

	g_array_set_clear_func(patterns, clear_pattern);
	for (guint i = 0; i < ledger->lives->len; i++) {
		const struct life *life = ledger->lives->pdata[i];
		struct pattern *pattern = find_or_add(patterns, life);

		pattern->sockets++;
		for (guint k = 0; k < life->steps->len; k++)
			add_traps(pattern, life->steps->pdata[k]);
	}
	g_array_sort(patterns, commonest_first);
	return patterns;
}
