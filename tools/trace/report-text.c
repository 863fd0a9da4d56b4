/* The report for people. */
#include <inttypes.h>

#include "pattern.h"
#include "report.h"

static void print_count(FILE *out, const char *before, guint64 count, const char *noun)
{
	fprintf(out, "%s%" PRIu64 " %s%s", before, count, noun, count == 1 ? "" : "s");
}

static void print_verdict(FILE *out, const struct life *life)
{
	if (life->switched)
		fputs("switched\n", out);
	else
		fprintf(out, "stays: %s\n", life_explain(life));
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
	print_verdict(out, life);
	for (guint i = 0; i < life->steps->len; i++)
		print_step(out, life->steps->pdata[i]);
	fputc('\n', out);
}

static void print_pattern(FILE *out, const struct pattern *pattern)
{
	g_autofree char *name =
		g_strjoin(" ", pattern->first->protocol, role_name(pattern->first->role), NULL);
	double sockets = (double)pattern->sockets;

	fprintf(out, "%7" PRIu64 "  %-23s %10.1f  ", pattern->sockets, name,
		(double)pattern->traps / sockets);
	print_verdict(out, pattern->first);
	for (guint i = 0; i < pattern->trapped->len; i++) {
		const struct trapped_call *trapped =
			&g_array_index(pattern->trapped, struct trapped_call, i);

		fprintf(out, "%11s%-21s %10.1f\n", "", trapped->call,
			(double)trapped->traps / sockets);
	}
}

void report_text(FILE *out, const struct ledger *ledger, bool summary)
{
	g_autoptr(GArray) patterns = patterns_find(ledger);
	guint64 switched = 0, traps = ledger->other_traps;

	for (guint i = 0; !summary && i < ledger->lives->len; i++)
		print_life(out, ledger->lives->pdata[i]);
	if (patterns->len)
		fprintf(out, "%7s  %-23s %10s  %s\n", "sockets", "pattern", "traps each",
			"verdict");
	for (guint i = 0; i < patterns->len; i++) {
		const struct pattern *pattern = &g_array_index(patterns, struct pattern, i);

		print_pattern(out, pattern);
		switched += pattern->first->switched ? pattern->sockets : 0;
		traps += pattern->traps;
	}
	print_count(out, "", ledger->lives->len, "socket");
	fprintf(out, ", %" PRIu64 " switched", switched);
	print_count(out, "; ", traps, "trap");
	fprintf(out, ", %" PRIu64 " not about a socket\n", ledger->other_traps);
}
