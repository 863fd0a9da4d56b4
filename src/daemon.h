#pragma once

#include <glib.h>
#include <stdbool.h>

#include "bypass4netns.h"

enum { EXIT_CANNOT_START = 1 };

struct options {
	char *listener;
	GArray *settings;	       /* struct setting, from the flags */
	char *config_file;	       /* may be NULL */
	bool needs_config_file;	       /* it was named, and is not just the default */
	int ready_fd, exit_fd, log_fd; /* -1 for none */
	char *pid_file;
};

/* What the parts of a worker share. */
struct daemon {
	const struct options *options;
	struct b4ns_context *context;
	struct b4ns_config *config; /* the parent of every container's */
	GArray *settings;	    /* what is in it, and the rest of the file and the flags */
	struct claims *claims;
	int listeners; /* an epoll set of the sockets that the server accepts from */
	int store;     /* the link to whoever keeps our descriptors, or -1 */
};

/* Reads the flags and serves. */
int daemon_main(const char *program, const char *summary, int argc, char **argv);
