#pragma once

#include "network/packet.h"
#include "network/ruleset.h"

/* What may become of a packet in a rule or a chain. A result is a set of these. */
enum outcome {
	MAY_GO_ON = 1 << 0, /* to the next rule */
	MAY_RETURN = 1 << 1,
	MAY_ACCEPT = 1 << 2,
	MAY_MASQUERADE = 1 << 3,
	MAY_ALTER = 1 << 4, /* reroute, translate, log, or do what we do not know */
	MAY_BLOCK = 1 << 5, /* drop or reject, or leave that to a program */
};

/*
 * The outcomes of one of the table's chains, which never include MAY_GO_ON. The bits of the
 * packet's mark that the chain may have changed become unknown.
 */
unsigned int expression_run_chain(struct ruleset *ruleset, const struct table *table,
				  const char *chain, struct packet *packet);
