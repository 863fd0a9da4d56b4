#pragma once

#include <glib.h>

enum { EXIT_CANNOT_START = 1 };

struct options {
	char *listener;
	GStrv publish, ignore, strict;
	gboolean ignore_bind, debug;
	int ready_fd, exit_fd, log_fd; /* -1 for none */
	char *pid_file;
};
