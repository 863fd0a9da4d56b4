#pragma once

#include "network/ruleset.h"

/* Whether the packet meets an iptables match, given the data of an nftables "match" expression. */
enum truth xtables_match(const struct nlattr *settings, const struct packet *packet,
			 struct ruleset *ruleset);
/* Does what an nftables "target" expression does, and returns its outcomes. */
unsigned int xtables_run_target(const struct nlattr *settings, struct mark *mark,
				bool *is_untracked);
