#pragma once

#include "network/expression.h"

/* How a flow passes through a namespace. */
struct path {
	const struct link *inner; /* where it comes from the container; NULL within the container */
	const struct link *outer;
	struct in6_addr source; /* the address on outer that masquerading would give it */
	/*
	 * For a flow from outside, in which "local" is the client and inner is the link to it: the
	 * address that it has dialled, and that is taken to be translated. Otherwise the port is 0.
	 */
	struct address dialled;
};

/*
 * What the rules may do to the flow, in both directions: MAY_ALTER and MAY_BLOCK. For a new flow,
 * MAY_MASQUERADE is there only if it is certain.
 */
unsigned int evaluate_flow(struct ruleset *ruleset, const struct tuple *flow,
			   const struct path *path, bool is_new);
