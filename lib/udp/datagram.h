#pragma once

#include "notify/call.h"

/* Whether the call's socket is one of UDP's that the functions below are to handle. */
bool datagram_is_ours(const struct call *call);
struct reply datagram_connect(struct call *call);
/* For a send whose address has been read. */
struct reply datagram_send(struct call *call);
/* Before an option is set. Some take the socket back into the container. */
struct reply datagram_set_option(struct call *call);
