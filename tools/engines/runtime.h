#pragma once

#include "spec.h"

/* Whether this OCI runtime, and the kernel, take SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV. */
bool runtime_takes_wait_killable(const char *program);
/* Adds that flag to the container's profile if they do. Returns whether the text has changed. */
bool runtime_add_wait_killable(const char *program, struct spec *spec);
