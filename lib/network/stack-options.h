#pragma once

#include "policy/decide.h"

enum { MAX_MAPPED = 8 };

/* An address that a stack takes for another. */
struct mapped {
	struct in6_addr ip;
	enum { MEANS_LOOPBACK, MEANS_HOST, MEANS_RESOLVER } meaning; /* the host's, in each case */
};

/* What a user-space network stack was told to do. All zero is one that sends everything on. */
struct stack_options {
	bool is_pasta, is_rootlesskit;
	bool keeps_gateway; /* pasta does not have the gateway's address stand for the host */
	bool diverts[2][2]; /* by IPv6, by UDP: such traffic goes another way, or nowhere */
	unsigned int mapped_count;
	struct mapped mapped[MAX_MAPPED];
};

/*
 * Reads the command line of slirp4netns, of pasta, or of RootlessKit with gvisor-tap-vsock, and
 * returns false for any other. *target is then the word that names the namespace, or NULL: a pid, a
 * path, for pasta a name in /run/netns, and for RootlessKit its state directory.
 */
bool stack_options_parse(char **argv, struct stack_options *options, const char **target);
/* Whether the stack would treat this flow otherwise than a plain host socket does. */
bool stack_options_divert(const struct stack_options *options, const struct tuple *flow);
