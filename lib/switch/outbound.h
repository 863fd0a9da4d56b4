#pragma once

#include "model/verdict.h"
#include "notify/call.h"

/* Each of these installs the socket that a verdict calls for. Results are as for install_socket().
 */

/* Leaves the result of the host socket's connect in *begun. */
int outbound_connect(struct call *call, const struct b4ns_verdict *verdict, int *begun);
int outbound_supply(struct call *call, struct b4ns_verdict *verdict);

/* Makes a host socket with the call's options and names, which is not connected or installed. */
int outbound_prepare(struct call *call, const struct b4ns_verdict *verdict, int *fresh,
		     uint64_t *cookie);

/* Sends the ACK that a cancelled outbound_connect() has left held back. Returns whether it had. */
bool outbound_acknowledge(struct call *call);
