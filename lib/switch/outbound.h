#pragma once

#include "calls/call.h"
#include "verdict.h"

/* Installs the socket that the verdict calls for. Results are as for install_socket(). */
int outbound_install(struct call *call, struct b4ns_verdict *verdict);
/* Whether the call's dissolved host socket is what outbound_install() would make. */
bool outbound_can_reuse(const struct call *call, const struct b4ns_verdict *verdict);
