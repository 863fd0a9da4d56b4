#pragma once

#include "model/container.h"
#include "sys/procfs.h"

struct identity {
	int anchor; /* net/dev, held open so that its inode cannot pass to another namespace */
	_Atomic ino_t inode;
	bool is_host;
};

/* Takes the namespace that this process is in now. Returns 0 or a negative errno. */
int identity_learn(struct identity *identity, const struct b4ns_container *container, pid_t pid);
void identity_resume(struct identity *identity, const struct b4ns_container *container);
void identity_clear(struct identity *identity, const struct b4ns_container *container);
/* Any thread may call these two. */
bool identity_has_process(const struct identity *identity, pid_t pid);
int identity_foreach_process(const struct identity *identity, process_fn visit, void *data);
