#pragma once

#include <stdio.h>

#include "ledger.h"

/* With summary, the lives are left out. */
void report_text(FILE *out, const struct ledger *ledger, bool summary);
void report_json(FILE *out, const struct ledger *ledger, bool summary,
		 const struct b4ns_container *container);
