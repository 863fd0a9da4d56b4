#pragma once

#include "notify/call.h"

/* A non-blocking connect of the call's socket to our copy of an address. */
int handshake_begin(struct call *call, const struct raw_address *address);
/* Takes it from that result to the answer, waiting as the kernel's connect would. */
struct reply handshake_carry_on(struct call *call, int result);
/*
 * Answers a connect on a host socket that is connecting, connected or has just failed. Returns
 * false if the socket is none of those, so that the call would begin a new connection.
 */
bool handshake_rejoin(struct call *call, struct reply *reply);
