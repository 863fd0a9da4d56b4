#pragma once

#include <stdint.h>

#include "bypass4netns.h"

enum call_kind {
	CALL_FOREIGN, /* not ours */
	CALL_CONNECT,
	CALL_LISTEN,
	CALL_BIND,
	CALL_ACCEPT,
	CALL_ACCEPT4,
	CALL_GETSOCKNAME,
	CALL_GETPEERNAME,
	CALL_EPOLL_CREATE,
	CALL_EPOLL_CTL,
	CALL_SENDTO,
	CALL_SENDMSG,
	CALL_SENDMMSG,
	CALL_SETSOCKOPT,
	CALL_GETSOCKOPT,
	CALL_CLONE,
	CALL_LANDLOCK,
	CALL_LEAVE_NAMESPACE,
	CALL_EXEC,
	CALL_SOCKETCALL,
	CALL_NERDCTL, /* one that only nerdctl's profile traps */
};

/* (args[argument] & mask) == value. With a mask of 0 it always holds. */
struct trap_condition {
	unsigned int argument;
	uint64_t mask, value;
};

enum {
	MAX_CONDITIONS = 2,
	/* An epoll ADD or MOD is trapped from either of these numbers on: see
	   switch/registration.c. */
	FIRST_TRAPPED_INSTANCE = 32,
	FIRST_TRAPPED_TARGET = 128,
};

struct b4ns_trap {
	const char *syscall;
	enum call_kind kind;
	struct trap_condition conditions[MAX_CONDITIONS];
	enum call_kind carries; /* for socketcall: the call, and the words in its array */
	unsigned int words;
	int error;
	enum b4ns_traps level;
	struct {
		unsigned int argument;
		uint64_t value;
	} minimum;
};

/* The ABIs that this machine can run, as libseccomp names them; ends with 0. */
extern const uint32_t trap_architectures[];

bool trap_is_x32(uint32_t arch, int number);
enum call_kind trap_kind_of(uint32_t arch, int number);
const struct b4ns_trap *trap_for_socketcall(const uint64_t args[6]);
/* By a basic row, and by any. */
bool trap_matches(enum call_kind kind, const uint64_t args[6]);
bool trap_may_match(enum call_kind kind, const uint64_t args[6]);
