#pragma once

#include "model/verdict.h"
#include "sys/label.h"

/* Connects to a redirect's UNIX socket, and has the verdict supply the way to it, or refuse. */
void redirect_follow(struct b4ns_verdict *verdict, const struct label *label, int family);

/* The connections that are on their way to being relayed. */
struct pairings *pairings_new(void);
void pairings_free(struct pairings *pairings);
