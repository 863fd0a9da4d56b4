#pragma once

#include "network/ruleset.h"

/* A match or a target of iptables, with its settings. */
struct extension {
	const char *name;
	uint32_t revision;
	const void *data;
	size_t size;
};

enum truth xtables_match(const struct extension *match, const struct packet *packet,
			 struct ruleset *ruleset);
/* Does to the mark and the tracking what the target does, and returns its outcomes. */
unsigned int xtables_run_target(const struct extension *target, struct mark *mark,
				bool *is_untracked);
