#pragma once

#include "notify/call.h"

struct reply handle_listen(struct call *call);

/* Records the call's socket as a listener, and switches it if its port is published. */
struct reply listen_publish(struct call *call, int backlog);
