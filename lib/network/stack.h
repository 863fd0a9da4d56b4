#pragma once

#include "network/links.h"
#include "network/stack-options.h"

/* The process on the host's network that carries a tap's traffic: slirp4netns, pasta or another. */
struct stack {
	pid_t pid; /* 0 if there is none */
	struct stack_options options;
};

/* A stack makes one tap in its life. former is one that is known to have made another, or 0. */
struct stack stack_find(int namespace, const struct link *tap, pid_t former);
