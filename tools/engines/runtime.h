#pragma once

#include <stdbool.h>

/* Whether this OCI runtime, and the kernel, take SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV. */
bool runtime_takes_wait_killable(const char *program);
