#pragma once

#include "run.h"

/*
 * Forks the process that makes the namespaces and runs the command in them. Over *link it takes
 * turns with us: we say the levels of traps; it says "made"; we say "run", with a pidfd of the
 * stack if there is one; the command sends a struct started; we say "go". It exits with the
 * command's status once nothing is left, or at once if we are gone.
 */
pid_t inside_fork(const struct plan *plan, int *link);
