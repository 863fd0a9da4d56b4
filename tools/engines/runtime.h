#pragma once

#include <glib.h>
#include <stdbool.h>

/* Whether this OCI runtime, and the kernel, take SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV. */
bool runtime_takes_wait_killable(const char *program);
/* Why no container that this process starts could be supervised, or NULL. */
const char *runtime_find_obstacle(void);
/* Writes the cause to the log that argv names, whose last error containerd shows, and exits. */
G_NORETURN void runtime_refuse(char **argv, const char *cause);
