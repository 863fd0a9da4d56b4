#pragma once

#include "task.h"

/* Follows one process, and all that it starts, with ptrace. */
struct follower {
	struct ledger *ledger;
	struct b4ns_container *container;
	GHashTable *tasks; /* by thread id */
	bool began;	   /* whether the first exec has succeeded */
};

/* The record begins at the process's next exec. Returns 0 or a negative errno. */
int follow_begin(struct follower *follower, pid_t pid);
void follow_end(struct follower *follower);
/* NULL for a thread that is not followed. */
struct task *follow_find(const struct follower *follower, pid_t tid);
/* Takes what waitpid() said of a followed thread, and lets the thread go on. */
void follow_step(struct follower *follower, pid_t tid, int status);
