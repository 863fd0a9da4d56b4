#pragma once

#include "calls/call.h"

/* Swaps the call's closed host socket for one of the container's. Returns 0 or a negative errno. */
int home_return(struct call *call);
/* The same for UDP. Replies that are on their way to an unconnected socket still arrive. */
int home_return_datagram(struct call *call, bool dissolves);
