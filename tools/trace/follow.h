#pragma once

#include "task.h"

/* Follows one process, and all that it starts, with ptrace. */
struct follower {
	struct ledger *ledger;
	struct b4ns_context *context;
	struct b4ns_container *container;
	int notify_fd;
	struct life *deciding; /* the socket whose call the library has in hand */
	GHashTable *tasks;     /* by thread id */
	bool began;	       /* whether the first exec has succeeded */
};

/* The record begins at the process's next exec. Returns 0 or a negative errno. */
int follow_begin(struct follower *follower, pid_t pid);
/* Attaches the filter as the follower's container. Returns 0 or a negative errno. */
int follow_attach(struct follower *follower, struct b4ns_config *config, pid_t pid);
/* Has the library handle one waiting call. */
void follow_trap(struct follower *follower);
/* Takes what waitpid() said of a followed thread, and lets the thread go on. */
void follow_step(struct follower *follower, pid_t tid, int status);
