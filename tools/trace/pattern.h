#pragma once

#include "ledger.h"

struct trapped_call {
	const char *call;
	guint64 traps;
};

/* The sockets that have one protocol, role and verdict. */
struct pattern {
	const struct life *first;
	guint64 sockets, traps;
	GArray *trapped; /* struct trapped_call */
};

/* An array of struct pattern, the commonest first. */
GArray *patterns_find(const struct ledger *ledger);
