#pragma once

#include <sys/types.h>

#include "run.h"

/*
 * Forks the process that makes the namespaces and runs the command in them. Over *link it takes
 * turns with us: we say "make"; it says "made"; we say "run", with a pidfd of the stack if there is
 * one; the command says its pid, with its notify descriptor if it is switched; we say "go".
 * It exits with the command's status once nothing is left, or at once if we are gone.
 */
pid_t inside_fork(const struct plan *plan, int *link);
