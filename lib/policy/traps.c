/* The one table of trapped calls. The generator, the launcher and the dispatcher all read it. */
#include "policy/traps.h"

#include <errno.h>
#include <glib.h>
#include <linux/net.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/epoll.h>

#ifdef __s390__
#define CLONE_FLAGS_ARGUMENT 1
#else
#define CLONE_FLAGS_ARGUMENT 0
#endif

/* The kernel reads an int from the low half of a register, whatever is in the rest. */
// clang-format off
#define IS(index, number) { index, UINT32_MAX, number }
#define HAS(index, bits) { index, bits, bits }
#define LACKS(index, bits) { index, bits, 0 }
#define SOCKETCALL(name, words) \
	{ "socketcall", CALL_SOCKETCALL, { IS(0, SYS_##name) }, CALL_##name, words }
#define OPTIONS(level, mask, name) \
	{ "setsockopt", CALL_SETSOCKOPT, { { 1, 2, (level) & 2 }, { 2, mask, (name) & (mask) } } }
/* A filter cannot test for "not 0" by a mask, so these are the bits of a length from 16 to 128. */
#define ADDRESSED(bit) { "sendto", CALL_SENDTO, { HAS(5, bit) }, .level = B4NS_TRAPS_SENDS }
// clang-format on

static const struct b4ns_trap traps[] = {
	{ "connect", .kind = CALL_CONNECT },
	{ "listen", .kind = CALL_LISTEN },
	{ "bind", .kind = CALL_BIND },
	{ "accept", .kind = CALL_ACCEPT },
	{ "accept4", .kind = CALL_ACCEPT4 },
	{ "getsockname", .kind = CALL_GETSOCKNAME },
	{ "getpeername", .kind = CALL_GETPEERNAME },
	/* This bit is set in ADD and MOD, and not in DEL. */
	{ "epoll_ctl", CALL_EPOLL_CTL, { HAS(1, 1) }, .minimum = { 2, FIRST_TRAPPED_TARGET } },
	{ "epoll_ctl", CALL_EPOLL_CTL, { HAS(1, 1) }, .minimum = { 0, FIRST_TRAPPED_INSTANCE } },
	{ "epoll_create", .kind = CALL_EPOLL_CREATE },
	{ "epoll_create1", .kind = CALL_EPOLL_CREATE },
	/* Before the calls below: libseccomp derives socketcall rules from those, on wrong
	   arguments. */
	SOCKETCALL(CONNECT, 3),
	SOCKETCALL(LISTEN, 2),
	SOCKETCALL(BIND, 3),
	SOCKETCALL(ACCEPT, 3),
	SOCKETCALL(ACCEPT4, 4),
	SOCKETCALL(GETSOCKNAME, 3),
	SOCKETCALL(GETPEERNAME, 3),
	SOCKETCALL(SETSOCKOPT, 5),
	SOCKETCALL(SENDTO, 6),
	SOCKETCALL(SENDMSG, 3),
	SOCKETCALL(SENDMMSG, 4),
	{ "sendto", CALL_SENDTO, { HAS(3, MSG_FASTOPEN) } },
	ADDRESSED(16),
	ADDRESSED(32),
	ADDRESSED(64),
	ADDRESSED(128),
	{ "sendmsg", CALL_SENDMSG, { HAS(2, MSG_FASTOPEN) } },
	{ "sendmsg", CALL_SENDMSG, { LACKS(2, MSG_FASTOPEN) }, .level = B4NS_TRAPS_SENDS },
	{ "sendmmsg", CALL_SENDMMSG, { HAS(3, MSG_FASTOPEN) } },
	{ "sendmmsg", CALL_SENDMMSG, { LACKS(3, MSG_FASTOPEN) }, .level = B4NS_TRAPS_SENDS },
	/*
	 * Rare options, so that replay need not read them all back. What programs set on each
	 * connection is left out. The masks are loose, and take in neighbours, since the time that
	 * a runtime spends compiling these rows and their complement grows with the square of their
	 * number.
	 */
	{ "setsockopt", CALL_SETSOCKOPT, { HAS(2, 64) } },
	{ "setsockopt", CALL_SETSOCKOPT, { HAS(2, 32) } },
	{ "setsockopt", CALL_SETSOCKOPT, { HAS(1, 32) } },  /* IPPROTO_IPV6 */
	{ "setsockopt", CALL_SETSOCKOPT, { LACKS(1, 3) } }, /* IPPROTO_IP */
	OPTIONS(IPPROTO_TCP, 16, 16),
	OPTIONS(IPPROTO_TCP, 12, TCP_LINGER2), /* to 11 */
	OPTIONS(IPPROTO_TCP, 13, TCP_CONGESTION),
	OPTIONS(IPPROTO_TCP, 15, TCP_MD5SIG),
	OPTIONS(IPPROTO_TCP, 15, TCP_SYNCNT),
	OPTIONS(IPPROTO_TCP, 15, TCP_MAXSEG),
	OPTIONS(SOL_SOCKET, 24, SO_BINDTODEVICE), /* from 24 on */
	OPTIONS(SOL_SOCKET, 28, SO_RCVLOWAT),	  /* 16 to 19 */
	OPTIONS(SOL_SOCKET, 21, SO_PRIORITY),	  /* and SO_BROADCAST */
	OPTIONS(SOL_SOCKET, 30, SO_OOBINLINE),
	OPTIONS(SOL_SOCKET, 31, SO_DONTROUTE),
	{ "setsockopt", CALL_SETSOCKOPT, { HAS(1, 2) }, .level = B4NS_TRAPS_TCP_OPTIONS },
	{ "getsockopt", CALL_GETSOCKOPT, { HAS(1, 2) }, .level = B4NS_TRAPS_TCP_OPTIONS },
	{ "clone",
	  CALL_CLONE,
	  { { CLONE_FLAGS_ARGUMENT, CLONE_FILES | CLONE_THREAD, CLONE_FILES } } },
	/*
	 * A runtime does not wait for us after the hand-over. These hold the first process in the
	 * container's namespace until we have looked, or it could pass off one of its own making.
	 */
	{ "unshare", CALL_LEAVE_NAMESPACE, { HAS(0, CLONE_NEWNET) } },
	{ "setns", .kind = CALL_LEAVE_NAMESPACE },
	{ "execve", CALL_EXEC, .level = B4NS_TRAPS_RULES },
	{ "landlock_restrict_self", .kind = CALL_LANDLOCK },

	/* A filter cannot see into these. Programs fall back to the calls above. */
	{ "io_uring_setup", .error = ENOSYS },
	{ "clone3", .error = ENOSYS },
};

static const char *const nerdctl_only[] = {
	"close", "fcntl", "_exit", "exit", "exit_group", NULL,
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

static const struct b4ns_trap *find_row(enum call_kind kind, const uint64_t args[6], bool any_level)
{
	for (const struct b4ns_trap *row = traps; row < traps + G_N_ELEMENTS(traps); row++) {
		bool matches = row->kind == kind && !row->error && (any_level || !row->level);

		for (size_t i = 0; matches && i < MAX_CONDITIONS; i++) {
			const struct trap_condition *condition = &row->conditions[i];

			matches = (args[condition->argument] & condition->mask) == condition->value;
		}
		if (matches)
			return row;
	}
	return NULL;
}

const struct b4ns_trap *trap_for_socketcall(const uint64_t args[6])
{
	return find_row(CALL_SOCKETCALL, args, false);
}

bool trap_matches(enum call_kind kind, const uint64_t args[6])
{
	return find_row(kind, args, false) != NULL;
}

bool trap_may_match(enum call_kind kind, const uint64_t args[6])
{
	return find_row(kind, args, true) != NULL;
}

const struct b4ns_trap *b4ns_trap_get(size_t index)
{
	return index < G_N_ELEMENTS(traps) ? &traps[index] : NULL;
}

const char *b4ns_trap_get_syscall(const struct b4ns_trap *trap)
{
	return trap->syscall;
}

enum b4ns_traps b4ns_trap_get_level(const struct b4ns_trap *trap)
{
	return trap->level;
}

bool b4ns_trap_is_in(const struct b4ns_trap *trap, unsigned int levels)
{
	enum call_kind kind = trap->carries ? trap->carries : trap->kind;

	if (kind == CALL_ACCEPT || kind == CALL_ACCEPT4 || kind == CALL_GETPEERNAME)
		return !(levels & B4NS_TRAPS_NO_PORTS);
	return !(trap->level & ~levels);
}

int b4ns_trap_get_errno(const struct b4ns_trap *trap)
{
	return trap->error;
}

bool b4ns_trap_get_condition(const struct b4ns_trap *trap, size_t index, unsigned int *argument,
			     uint64_t *mask, uint64_t *value)
{
	if (index >= MAX_CONDITIONS || !trap->conditions[index].mask)
		return false;
	*argument = trap->conditions[index].argument;
	*mask = trap->conditions[index].mask;
	*value = trap->conditions[index].value;
	return true;
}

bool b4ns_trap_get_minimum(const struct b4ns_trap *trap, unsigned int *argument, uint64_t *minimum)
{
	*argument = trap->minimum.argument;
	*minimum = trap->minimum.value;
	return *minimum != 0;
}
