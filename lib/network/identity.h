#pragma once

#include "model/container.h"
#include "sys/proc.h"

struct identity {
	int anchor; /* net/dev, held open so that its inode cannot pass to another namespace */
	_Atomic ino_t inode;
	bool is_host;
	pid_t first; /* the first process that we saw in it, or 0 */
	uint64_t first_start;
};

/* Takes the namespace that this process is in now. Returns 0 or a negative errno. */
int identity_learn(struct identity *identity, const struct b4ns_container *container, pid_t pid);
void identity_resume(struct identity *identity, const struct b4ns_container *container);
void identity_clear(struct identity *identity, const struct b4ns_container *container);
/* Notes a process that is in the namespace, so that it is still known once it has left. */
void identity_note_process(struct identity *identity, pid_t pid);
/*
 * Adds to pids the processes in the namespace, and those that may have taken sockets with them when
 * they left it. Returns a negative errno if some may be missing.
 */
int identity_list_processes(const struct identity *identity, GArray *pids);
/* Any thread may call these two. */
bool identity_has_process(const struct identity *identity, pid_t pid);
int identity_foreach_process(const struct identity *identity, process_fn visit, void *data);
