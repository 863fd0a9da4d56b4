/* The one table of trapped calls. The generator, the launcher and the dispatcher all read it. */
#include "profile/traps.h"

#include <errno.h>
#include <glib.h>
#include <linux/net.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/epoll.h>

#ifdef __s390__
#define CLONE_FLAGS_ARGUMENT 1
#else
#define CLONE_FLAGS_ARGUMENT 0
#endif

/* The kernel reads an int from the low half of a register, whatever is in the rest. */
#define IS(index, number) .argument = (index), .mask = UINT32_MAX, .value = (number)
#define HAS(index, flag) .argument = (index), .mask = (flag), .value = (flag)
#define SOCKETCALL(name, count)                                                           \
	{                                                                                 \
		"socketcall", CALL_SOCKETCALL, IS(0, SYS_##name), .carries = CALL_##name, \
								  .words = (count)        \
	}

static const struct b4ns_trap traps[] = {
	{ "connect", .kind = CALL_CONNECT },
	{ "listen", .kind = CALL_LISTEN },
	{ "bind", .kind = CALL_BIND },
	{ "getsockname", .kind = CALL_GETSOCKNAME },
	{ "getpeername", .kind = CALL_GETPEERNAME },
	{ "epoll_ctl", CALL_EPOLL_CTL, IS(1, EPOLL_CTL_ADD) },
	/* Before the sends: libseccomp derives socketcall rules from those, on wrong arguments. */
	SOCKETCALL(CONNECT, 3),
	SOCKETCALL(LISTEN, 2),
	SOCKETCALL(BIND, 3),
	SOCKETCALL(GETSOCKNAME, 3),
	SOCKETCALL(GETPEERNAME, 3),
	SOCKETCALL(SENDTO, 6),
	SOCKETCALL(SENDMSG, 3),
	SOCKETCALL(SENDMMSG, 4),
	{ "sendto", CALL_SENDTO, HAS(3, MSG_FASTOPEN) },
	{ "sendmsg", CALL_SENDMSG, HAS(2, MSG_FASTOPEN) },
	{ "sendmmsg", CALL_SENDMMSG, HAS(3, MSG_FASTOPEN) },
	{ "clone", CALL_CLONE, CLONE_FLAGS_ARGUMENT, .mask = CLONE_FILES | CLONE_THREAD,
	  .value = CLONE_FILES },
	/*
	 * A runtime does not wait for us after the hand-over. These hold the first process in the
	 * container's namespace until we have looked, or it could pass off one of its own making.
	 */
	{ "unshare", CALL_LEAVE_NAMESPACE, HAS(0, CLONE_NEWNET) },
	{ "setns", .kind = CALL_LEAVE_NAMESPACE },
	/* A filter cannot see into these. Programs fall back to the calls above. */
	{ "io_uring_setup", .error = ENOSYS },
	{ "clone3", .error = ENOSYS },
};

static const char *const nerdctl_only[] = {
	"close", "setsockopt", "fcntl", "_exit", "exit", "exit_group", NULL,
};

const uint32_t trap_architectures[] = {
#if defined(__x86_64__)
	SCMP_ARCH_X86,
	SCMP_ARCH_X32,
#elif defined(__aarch64__)
	SCMP_ARCH_ARM,
#elif defined(__s390x__)
	SCMP_ARCH_S390,
#endif
	0,
};

/* x32 calls come under the architecture of x86-64, with a bit set in the number. */
bool trap_is_x32(uint32_t arch, int number)
{
	return arch == SCMP_ARCH_X86_64 && (number & 0x40000000);
}

enum call_kind trap_kind_of(uint32_t arch, int number)
{
	g_autofree char *name = seccomp_syscall_resolve_num_arch(
		trap_is_x32(arch, number) ? SCMP_ARCH_X32 : arch, number);

	for (size_t i = 0; name && i < G_N_ELEMENTS(traps); i++)
		if (g_str_equal(name, traps[i].syscall))
			return traps[i].kind;
	return name && g_strv_contains(nerdctl_only, name) ? CALL_NERDCTL : CALL_FOREIGN;
}

const struct b4ns_trap *trap_for_socketcall(uint64_t number)
{
	for (size_t i = 0; i < G_N_ELEMENTS(traps); i++)
		if (traps[i].carries && (number & traps[i].mask) == traps[i].value)
			return &traps[i];
	return NULL;
}

bool trap_matches(enum call_kind kind, const uint64_t args[6])
{
	for (size_t i = 0; i < G_N_ELEMENTS(traps); i++)
		if (traps[i].kind == kind &&
		    (args[traps[i].argument] & traps[i].mask) == traps[i].value)
			return true;
	return false;
}

const struct b4ns_trap *b4ns_trap_get(size_t index)
{
	return index < G_N_ELEMENTS(traps) ? &traps[index] : NULL;
}

const char *b4ns_trap_get_syscall(const struct b4ns_trap *trap)
{
	return trap->syscall;
}

int b4ns_trap_get_errno(const struct b4ns_trap *trap)
{
	return trap->error;
}

bool b4ns_trap_get_condition(const struct b4ns_trap *trap, unsigned int *argument, uint64_t *mask,
			     uint64_t *value)
{
	*argument = trap->argument;
	*mask = trap->mask;
	*value = trap->value;
	return trap->mask != 0;
}
