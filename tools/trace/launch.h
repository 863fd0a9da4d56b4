#pragma once

#include <glib.h>
#include <signal.h>

#include "../run/run.h"

struct launch {
	pid_t launcher, command;
	int link, notify_fd;
};

/* If this process is the one that launch_begin() starts inside, becomes the command. */
void launch_continue_inside(char **argv);
/* Returns when the command is under the filter, and waits to be run. Exits on failure. */
struct launch launch_begin(char **command, const char *network, unsigned int levels,
			   const sigset_t *mask);
void launch_release(const struct launch *launch);
G_NORETURN void launch_fail_to_trace(int error);
