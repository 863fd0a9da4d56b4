#pragma once

#include <stdbool.h>
#include <sys/signalfd.h>

/* Blocks SIGCHLD and the signals that a launcher passes on, and returns a signalfd for them. */
int signals_watch(void);
/* Whether this one, which is not SIGCHLD, has yet to reach the command. */
bool signals_is_for_command(const struct signalfd_siginfo *signal);
