/*
 * What the parts of the daemon share.
 *
 * The worker is the process that serves containers and the API. The descriptor holder is a second
 * process, which keeps copies of the worker's descriptors. When the worker ends while containers
 * run, the holder forks a fallback worker for them.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>

#include "bypass4netns.h"

enum { EXIT_CANNOT_START = 1 };

struct options {
	char *program; /* where it was started from; may be NULL */
	char *listener;
	GArray *settings;	       /* struct setting, from the flags */
	char *config_file;	       /* may be NULL */
	bool needs_config_file;	       /* it was named, and is not just the default */
	bool keeps_going;	       /* after a mistake in it */
	int ready_fd, exit_fd, log_fd; /* -1 for none */
	char *pid_file;
};

struct daemon {
	const struct options *options;
	struct b4ns_context *context;
	struct b4ns_config *config; /* the parent of every container's */
	GArray *settings;	    /* what is in it, and the rest of the file and the flags */
	GPtrArray *registrations;   /* struct registration, oldest first */
	struct store *store;
	struct server *server;
	GQueue readers;	 /* see events.c */
	char *problem;	 /* with the config file, or NULL */
	bool lacks_rule; /* because of that, so no container may start */
	bool exits_when_idle;
	bool is_stopped; /* it only sees its containers out */
	/* Takes a connection from a readable listener. */
	void (*accept)(struct server *server, int listener);
};
