#pragma once

#include "notify/call.h"

struct reply handle_accept(struct call *call);

/* Takes the connection that was being accepted for the container out of those that were rescued. */
void accept_resume(struct b4ns_container *container, GArray *rescued);
