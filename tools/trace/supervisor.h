#pragma once

#include "follow.h"

struct supervisor {
	struct b4ns_context *context;
	struct follower *follower;
	int notify_fd;
	struct life *deciding; /* the socket whose call the library has in hand */
};

/* Attaches the filter as the follower's container. Returns 0 or a negative errno. */
int supervisor_attach(struct supervisor *supervisor, struct b4ns_config *config, pid_t pid);
/* Has the library handle one waiting call. */
void supervisor_serve(struct supervisor *supervisor);
