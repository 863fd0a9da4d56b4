#pragma once

#include "notify/call.h"

int send_flags(const struct call *call);
/* Sends the data of a Fast Open call, now that its socket is connected. */
struct reply send_opening(struct call *call);
/* Has a credential helper send the call's first message. */
struct reply send_by_helper(struct call *call);
