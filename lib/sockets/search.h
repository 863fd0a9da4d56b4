#pragma once

#include "model/container.h"

/* Is given a socket as a process and its descriptor number there. Stops the walk with false. */
typedef bool (*socket_fn)(pid_t pid, int number, uint64_t inode, void *data);
/* Visits the sockets of one process. Takes one from *budget for each descriptor: -E2BIG at 0. */
int sockets_foreach_of(pid_t pid, size_t *budget, socket_fn visit, void *data);
/* The same for the container's processes, but for those that share the table of `but`, if not 0. */
int sockets_foreach(struct b4ns_container *container, pid_t but, size_t *budget, socket_fn visit,
		    void *data);

/* Visits the open sockets whose records have one of these flags, some more than once. */
typedef void (*search_fn)(struct record *record, int fd, void *data);
void sockets_search(struct b4ns_container *container, uint32_t flags, search_fn visit, void *data);
