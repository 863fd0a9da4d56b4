#pragma once

#include "network/ruleset.h"

/* One end of a flow, as a namespace sees it. */
struct endpoint {
	struct address address;
	bool is_own;		 /* it is a socket of the namespace, and the rest is unused */
	const struct link *link; /* that leads to it; NULL if not known */
	const struct link *port; /* of that link, if it is a bridge; or NULL */
};

/* How a flow passes through a namespace. An "any" address or a port of 0 is one not known. */
struct path {
	struct endpoint client, server;
	bool udp;
	/* These are unused if all zero. */
	struct in6_addr masquerade; /* the address that masquerading would give the client */
	struct address dialled;	    /* the namespace's own, which is translated to the server's */
};

enum question {
	/*
	 * For a new flow and the ARP or neighbour discovery that it needs. The outcomes are
	 * complete only if they hold no MAY_BLOCK, MAY_ALTER or MAY_LOG.
	 */
	NEW_UNTOUCHED,
	NEW_CLIENT,
	ESTABLISHED,	       /* each test that we cannot decide counts as false */
	ESTABLISHED_MAY_BLOCK, /* it stops at the first MAY_BLOCK */
};

/*
 * What the rules may do to the flow, in both directions. There is MAY_ACCEPT if all its packets may
 * pass, and MAY_MASQUERADE only if that is certain. Rules that take too long give MAY_ALTER.
 * legacy is NULL or from legacy_read_chains().
 */
unsigned int evaluate_flow(struct ruleset *ruleset, const GArray *legacy, const struct path *path,
			   enum question question);
