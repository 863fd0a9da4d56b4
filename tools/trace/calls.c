/* What each system call means for a socket's life. */
#include "calls.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/net.h>
#include <seccomp.h>
#include <sys/ioctl.h>

#include "detail.h"

/* Which arguments may be the socket. */
enum { NO_FD = 0, FIRST = 1 << 0, THIRD = 1 << 2 };

enum effect {
	EFFECT_NONE,
	EFFECT_MAKES_ONE,
	EFFECT_MAKES_TWO,
	EFFECT_CONNECTS,
	EFFECT_LISTENS,
	EFFECT_ACCEPTS,
	EFFECT_MOVES_BYTES,
	EFFECT_CLOSES_SECOND,
	EFFECT_CLOSES_RANGE,
	EFFECT_CLOSES_ANY,
};

struct call_type {
	const char *name;
	enum call_class group;
	unsigned int fds;
	enum effect effect;
	char *(*describe)(const struct task *task);
	int socketcall, words; /* its number and its count of arguments in socketcall(2) */
};

static const struct call_type types[] = {
	{ "socket", CLASS_CREATION, NO_FD, EFFECT_MAKES_ONE, NULL, SYS_SOCKET, 3 },
	{ "socketpair", CLASS_CREATION, NO_FD, EFFECT_MAKES_TWO, NULL, SYS_SOCKETPAIR, 4 },

	{ "setsockopt", CLASS_CONFIGURATION, FIRST, EFFECT_NONE, detail_option, SYS_SETSOCKOPT, 5 },
	{ "fcntl", CLASS_CONFIGURATION, FIRST, EFFECT_NONE, detail_fcntl },
	{ "fcntl64", CLASS_CONFIGURATION, FIRST, EFFECT_NONE, detail_fcntl },
	{ "ioctl", CLASS_CONFIGURATION, FIRST, EFFECT_NONE, detail_ioctl },
	{ "epoll_ctl", CLASS_CONFIGURATION, THIRD, EFFECT_NONE, detail_epoll },

	{ "bind", CLASS_CONNECTION, FIRST, EFFECT_NONE, detail_address, SYS_BIND, 3 },
	{ "connect", CLASS_CONNECTION, FIRST, EFFECT_CONNECTS, detail_address, SYS_CONNECT, 3 },
	{ "listen", CLASS_CONNECTION, FIRST, EFFECT_LISTENS, NULL, SYS_LISTEN, 2 },

	{ "getsockopt", CLASS_STATUS, FIRST, EFFECT_NONE, detail_option, SYS_GETSOCKOPT, 5 },
	{ "getsockname", CLASS_STATUS, FIRST, EFFECT_NONE, NULL, SYS_GETSOCKNAME, 3 },
	{ "getpeername", CLASS_STATUS, FIRST, EFFECT_NONE, NULL, SYS_GETPEERNAME, 3 },

	{ "accept", CLASS_DERIVATION, FIRST, EFFECT_ACCEPTS, NULL, SYS_ACCEPT, 3 },
	{ "accept4", CLASS_DERIVATION, FIRST, EFFECT_ACCEPTS, NULL, SYS_ACCEPT4, 4 },
	{ "dup", CLASS_DERIVATION, FIRST },
	{ "dup2", CLASS_DERIVATION, FIRST, EFFECT_CLOSES_SECOND },
	{ "dup3", CLASS_DERIVATION, FIRST, EFFECT_CLOSES_SECOND },

	{ "read", CLASS_COMMUNICATION, FIRST, EFFECT_MOVES_BYTES },
	{ "readv", CLASS_COMMUNICATION, FIRST, EFFECT_MOVES_BYTES },
	{ "preadv2", CLASS_COMMUNICATION, FIRST, EFFECT_MOVES_BYTES },
	{ "recv", CLASS_COMMUNICATION, FIRST, EFFECT_MOVES_BYTES, NULL, SYS_RECV, 4 },
	{ "recvfrom", CLASS_COMMUNICATION, FIRST, EFFECT_MOVES_BYTES, NULL, SYS_RECVFROM, 6 },
	{ "recvmsg", CLASS_COMMUNICATION, FIRST, EFFECT_MOVES_BYTES, NULL, SYS_RECVMSG, 3 },
	{ "recvmmsg", CLASS_COMMUNICATION, FIRST, EFFECT_NONE, NULL, SYS_RECVMMSG, 5 },
	{ "recvmmsg_time64", CLASS_COMMUNICATION, FIRST },
	{ "write", CLASS_COMMUNICATION, FIRST, EFFECT_MOVES_BYTES },
	{ "writev", CLASS_COMMUNICATION, FIRST, EFFECT_MOVES_BYTES },
	{ "pwritev2", CLASS_COMMUNICATION, FIRST, EFFECT_MOVES_BYTES },
	{ "send", CLASS_COMMUNICATION, FIRST, EFFECT_MOVES_BYTES, NULL, SYS_SEND, 4 },
	{ "sendto", CLASS_COMMUNICATION, FIRST, EFFECT_MOVES_BYTES, NULL, SYS_SENDTO, 6 },
	{ "sendmsg", CLASS_COMMUNICATION, FIRST, EFFECT_MOVES_BYTES, NULL, SYS_SENDMSG, 3 },
	{ "sendmmsg", CLASS_COMMUNICATION, FIRST, EFFECT_NONE, NULL, SYS_SENDMMSG, 4 },
	{ "sendfile", CLASS_COMMUNICATION, FIRST, EFFECT_MOVES_BYTES },
	{ "sendfile64", CLASS_COMMUNICATION, FIRST, EFFECT_MOVES_BYTES },
	{ "splice", CLASS_COMMUNICATION, FIRST | THIRD, EFFECT_MOVES_BYTES },

	{ "shutdown", CLASS_CLOSE, FIRST, EFFECT_NONE, detail_shutdown, SYS_SHUTDOWN, 2 },
	{ "close", CLASS_CLOSE, FIRST },
	{ "close_range", CLASS_CLOSE, NO_FD, EFFECT_CLOSES_RANGE },
	{ "execve", CLASS_CLOSE, NO_FD, EFFECT_CLOSES_ANY },
	{ "execveat", CLASS_CLOSE, NO_FD, EFFECT_CLOSES_ANY },
};

/* With socketcall, this also fetches the real arguments, which are 32 bits each. */
static const struct call_type *find_type(struct task *task, uint32_t arch, int number)
{
	g_autofree char *name = seccomp_syscall_resolve_num_arch(arch, number);
	bool indirect = g_strcmp0(name, "socketcall") == 0;
	uint64_t *args = task->call.args;
	uint32_t words[6] = { 0 };

	for (const struct call_type *type = types; name && type < types + G_N_ELEMENTS(types);
	     type++) {
		if (g_str_equal(name, type->name))
			return type;
		if (!indirect || !type->socketcall || type->socketcall != (int)args[0] ||
		    !task_read(task, args[1], words, sizeof(*words) * (size_t)type->words))
			continue;
		for (size_t i = 0; i < G_N_ELEMENTS(words); i++)
			args[i] = words[i];
		return type;
	}
	return NULL;
}

/* fcntl and ioctl do a little of everything. */
static enum call_class classify(const struct call *call)
{
	unsigned int command = (unsigned int)call->args[1];

	if (call->type->describe == detail_fcntl) {
		if (command == F_DUPFD || command == F_DUPFD_CLOEXEC)
			return CLASS_DERIVATION;
		if (command == F_GETFD || command == F_GETFL)
			return CLASS_STATUS;
	}
	if (call->type->describe == detail_ioctl && command == FIONREAD)
		return CLASS_STATUS;
	return call->type->group;
}

static GArray *list_at_risk(const struct task *task)
{
	unsigned int first = (unsigned int)task->call.args[0];
	unsigned int second = (unsigned int)task->call.args[1];

	switch (task->call.type->effect) {
	case EFFECT_CLOSES_SECOND:
		return task_list_holdings(task, second, second);
	case EFFECT_CLOSES_RANGE:
		return task_list_holdings(task, first, second);
	case EFFECT_CLOSES_ANY:
		return task_list_holdings(task, 0, G_MAXINT);
	default:
		return NULL;
	}
}

/* The call is counted now, since it may never return. */
void calls_enter(struct task *task, uint32_t arch, int number, const uint64_t args[6])
{
	struct call *call = &task->call;
	g_autofree char *detail = NULL;

	task_clear_call(task);
	memcpy(call->args, args, sizeof(call->args));
	call->type = find_type(task, arch, number);
	if (!call->type)
		return;
	call->at_risk = list_at_risk(task);
	for (size_t i = 0; i < G_N_ELEMENTS(call->args) && !call->subject.life; i++)
		if (call->type->fds & (1U << i))
			call->subject =
				(struct holding){ (int)call->args[i],
						  task_find_life(task, (int)call->args[i]) };
	if (!call->subject.life)
		return;
	detail = call->type->describe ? call->type->describe(task) : NULL;
	call->step = life_add_call(call->subject.life, classify(call), call->type->name, detail);
}

static struct life *create(const struct task *task, int fd, enum role role, const char *detail)
{
	struct life *life = task_begin_life(task, fd, role);

	if (life)
		life_add_call(life, CLASS_CREATION, task->call.type->name, detail);
	return life;
}

static void create_pair(const struct task *task)
{
	int fds[2];

	if (task_read(task, task->call.args[3], fds, sizeof(fds)))
		for (size_t i = 0; i < G_N_ELEMENTS(fds); i++)
			create(task, fds[i], ROLE_PAIR, NULL);
}

/* accept gives no event, so the library is asked. What stays has its listener's reason, if any. */
static void create_accepted(const struct task *task, int fd, struct b4ns_container *container)
{
	const struct life *listener = task->call.subject.life;
	g_autofree char *client = detail_client(task);
	struct life *life = create(task, fd, ROLE_ACCEPTED, client);
	int result;

	if (!life || !listener)
		return;
	result = b4ns_container_lookup_socket(container, task->pid, fd, NULL, NULL);
	life->switched = result == 0 || (result != -ENOENT && listener->switched);
	life->reason = listener->switched && !life->switched ? B4NS_REASON_LOCAL : listener->reason;
}

static void take_role(struct life *life, enum role role)
{
	if (life && life->role == ROLE_UNCONNECTED)
		life->role = role;
}

static enum b4ns_reason explain_listener(const struct task *task, struct b4ns_container *container)
{
	struct sockaddr_storage own = { 0 }, slow = { 0 };
	socklen_t length = task_get_name(task, task->call.subject.fd, &own);
	int reason;

	for (size_t i = 0; (reason = b4ns_container_get_slow_listener(container, i, &slow)) > 0;
	     i++)
		if (length && memcmp(&own, &slow, length) == 0)
			return reason;
	return B4NS_REASON_LOCAL;
}

/* A listener that the library had no cause to switch gives no event, so it is asked. */
static void begin_listening(const struct task *task, struct b4ns_container *container)
{
	struct life *life = task->call.subject.life;

	take_role(life, ROLE_LISTENER);
	if (life && life->role == ROLE_LISTENER && !life->switched && !life->reason &&
	    strstr(life->protocol, "tcp"))
		life->reason = explain_listener(task, container);
}

static void succeed(const struct task *task, int64_t result, struct b4ns_container *container)
{
	const struct call *call = &task->call;

	if (call->type->effect == EFFECT_MAKES_ONE)
		create(task, (int)result, ROLE_UNCONNECTED, NULL);
	else if (call->type->effect == EFFECT_MAKES_TWO)
		create_pair(task);
	else if (call->type->effect == EFFECT_ACCEPTS)
		create_accepted(task, (int)result, container);
	else if (call->type->effect == EFFECT_LISTENS)
		begin_listening(task, container);
	else if (call->type->effect == EFFECT_MOVES_BYTES && call->step)
		call->step->bytes += (guint64)result;

	for (guint i = 0; call->at_risk && i < call->at_risk->len; i++) {
		const struct holding *holding = &g_array_index(call->at_risk, struct holding, i);

		if (!task_holds(task, holding))
			life_add_call(holding->life, CLASS_CLOSE, call->type->name, NULL);
	}
}

/* No other send brings a verdict on a TCP socket that has not connected. */
static bool is_fast_open(const struct call *call)
{
	const struct life *life = call->subject.life;

	return call->type->group == CLASS_COMMUNICATION && call->trapped &&
	       strstr(life->protocol, "tcp") && (life->switched || life->refused || life->reason);
}

void calls_leave(struct task *task, int64_t result, struct b4ns_container *container)
{
	struct call *call = &task->call;

	if (!call->type)
		return;
	if (call->trapped)
		task_follow_switch(task);
	if (call->type->effect == EFFECT_CONNECTS || is_fast_open(call))
		take_role(call->subject.life, ROLE_OUTBOUND);
	if (result >= 0) {
		succeed(task, result, container);
	} else if (call->step) {
		call->step->failures++;
		call->step->error = (int)-result;
	}
	task_clear_call(task);
}

static void add_to_all(const struct task *task, enum call_class group, const char *what)
{
	g_autoptr(GArray) holdings = task_list_holdings(task, 0, G_MAXINT);

	for (guint i = 0; i < holdings->len; i++) {
		struct life *life = g_array_index(holdings, struct holding, i).life;

		if (life_add_holder(life, task->pid) || group == CLASS_CLOSE)
			life_add_call(life, group, what, NULL);
	}
}

void calls_fork(const struct task *task)
{
	add_to_all(task, CLASS_DERIVATION, "fork");
}

void calls_exit(const struct task *task)
{
	add_to_all(task, CLASS_CLOSE, "exit");
}
