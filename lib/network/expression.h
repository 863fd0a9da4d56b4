#pragma once

#include "network/ruleset.h"

/* A rule that is skipped costs 1, so the limit is about a tenth of a second. */
enum { RULE_COST = 200, MAX_COST = 40 * 1000 * 1000 };

/* One evaluation of the rules, which may take several packets through several chains. */
struct run {
	struct ruleset *ruleset;
	const GArray *chains;  /* the struct base_chain, by priority */
	bool unknown_is_false; /* or else both ways are followed where a test could go either */
	unsigned int stop_at;  /* the outcomes after which no others matter */
	unsigned int outcomes;
	unsigned int cost;
	bool is_too_long;

	struct packet packet; /* with the mark that it has on the way being followed */
	bool is_untracked;
};

/*
 * Takes the packet through the chain and adds to the outcomes. The bits in which its mark may
 * differ at the end become unknown.
 */
void expression_run_chain(struct run *run, const struct base_chain *chain);
