#pragma once

#include <stddef.h>
#include <sys/types.h>

struct helper;

/* Runs in a copy of a process that may have threads: system calls only, and no allocation. */
typedef int (*helper_fn)(void *data);

/* flags are clone's. Returns NULL and sets errno on failure. */
struct helper *helper_start(int flags, helper_fn work, const void *data, size_t size);
/* Readable once the helper has ended. */
int helper_get_fd(const struct helper *helper);
pid_t helper_get_pid(const struct helper *helper);
/* Ends and frees the helper. Returns its result, or -ECANCELED if it had none yet. */
int helper_stop(struct helper *helper);

/* For work that cannot wait on anything. The helper's changes to data come back. */
int helper_run(int flags, helper_fn work, void *data, size_t size);
