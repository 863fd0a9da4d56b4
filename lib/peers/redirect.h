#pragma once

#include "verdict.h"

/* Connects to a redirect's UNIX socket, and has the verdict supply the way to it, or refuse. */
void redirect_follow(struct b4ns_verdict *verdict, int family);

struct pairing;
void pairing_free(struct pairing *pairing);
