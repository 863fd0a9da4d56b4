#pragma once

#include "takeover.h"

/* Has the proxy, which is started if need be, carry out a takeover from Docker. */
bool api_proxy_take(struct takeover *takeover, GError **error);
/* "b4ns-hook api-proxy". Returns the exit status. */
int api_proxy_main(void);
