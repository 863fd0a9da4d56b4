#pragma once

#include "task.h"

/* The task begins a system call, and comes back from it. */
void calls_enter(struct task *task, uint32_t arch, int number, const uint64_t args[6]);
void calls_leave(struct task *task, int64_t result, struct b4ns_container *container);
/* The task is the first of a new process, or the last of one that ends. */
void calls_fork(const struct task *task);
void calls_exit(const struct task *task);
