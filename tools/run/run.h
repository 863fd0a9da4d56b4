#pragma once

#include <stdbool.h>

/* As with env(1) and the container engines, so that they differ from the command's own. */
enum { EXIT_OWN_FAILURE = 125, EXIT_CANNOT_RUN = 126, EXIT_NOT_FOUND = 127 };

enum stack { STACK_NONE, STACK_SLIRP4NETNS, STACK_PASTA };

/* Where each stack answers DNS for the host's resolver. */
#define SLIRP4NETNS_DNS "10.0.2.3"
#define PASTA_DNS "169.254.1.1"

struct plan {
	char **command;
	enum stack stack;
	bool switching;
};
