#pragma once

#include "model/verdict.h"

/* Decides what a connection to this address gets. For a service, the caller has yet to aim. */
void verdict_init(struct b4ns_verdict *verdict, struct b4ns_container *container,
		  const struct address *destination, bool udp);
/* Refuses if the destination rules say so, and returns whether they do. */
bool verdict_apply_rules(struct b4ns_verdict *verdict);
/* Decides as if the program had dialled this address. */
void verdict_aim(struct b4ns_verdict *verdict, const struct address *address);
/* Lets the policy callback have its say. */
void verdict_consult(struct b4ns_verdict *verdict);
