#pragma once

#include "notify/call.h"

/* Whether the call's socket is one of UDP's that the functions below are to handle. */
bool datagram_is_ours(const struct call *call);
struct reply datagram_connect(struct call *call);
/* For a send whose address has been read. */
struct reply datagram_send(struct call *call);
/* Before an option that has a meaning only in the container, such as joining a group. */
struct reply datagram_keep_inside(struct call *call);
