#pragma once

#include "calls/call.h"

/* Swaps the call's closed host socket for one of the container's. Returns 0 or a negative errno. */
int home_return(struct call *call);
