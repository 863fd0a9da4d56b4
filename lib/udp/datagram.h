#pragma once

#include "notify/call.h"

/* Whether the call's socket is one of UDP's that the functions below are to handle. */
bool datagram_is_ours(const struct call *call);
struct reply datagram_connect(struct call *call);
/* For a send whose address has been read. */
struct reply datagram_send(struct call *call);
/* Whether the option names a link or a group, and so has a meaning only in the container. */
bool datagram_option_needs_container(int level, int name);
/* Before such an option is set. */
struct reply datagram_keep_inside(struct call *call);
