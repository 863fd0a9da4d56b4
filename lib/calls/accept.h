#pragma once

#include "notify/call.h"

struct reply handle_accept(struct call *call);
/* Is told of each trapped call, since that shows that the thread's last accept has returned. */
void accept_note_call(const struct call *call);
/* Finishes the accept that was under way, and queues the container's share of the saved sockets. */
void accept_resume(struct b4ns_container *container, GArray *saved);
