/* The road of one call: decode it, pass it to its handler, and answer. */
#include "calls/call.h"

#include <fcntl.h>
#include <string.h>

#include "calls/decode.h"
#include "calls/handlers.h"
#include "calls/parked.h"
#include "config.h"
#include "context.h"
#include "event.h"
#include "network/network.h"
#include "switch/instances.h"
#include "switch/records.h"

enum {
	RESTART_WITHIN_US = 20 * 1000,
	CONNECTED_RESTART_WITHIN_US = G_USEC_PER_SEC,
	SIGNALS_FLY_FOR_US = 10 * G_USEC_PER_SEC,
};

static struct reply dispatch(struct call *call)
{
	struct state *state = call->container->state;

	switch (call->kind) {
	case CALL_CONNECT:
		return handle_connect(call);
	case CALL_LISTEN:
		return handle_listen(call);
	case CALL_BIND:
		return handle_bind(call);
	case CALL_GETSOCKNAME:
	case CALL_GETPEERNAME:
		return handle_name(call);
	case CALL_EPOLL_CTL:
		return handle_epoll_ctl(call);
	case CALL_SENDTO:
	case CALL_SENDMSG:
	case CALL_SENDMMSG:
		return handle_send(call);
	case CALL_SETSOCKOPT:
		return handle_setsockopt(call);
	case CALL_GETSOCKOPT:
		return handle_getsockopt(call);
	case CALL_EPOLL_CREATE:
		instances_expect_new(call);
		break;
	case CALL_CLONE:
		state->shares_tables |= trap_matches(CALL_CLONE, call->args);
		break;
	case CALL_NERDCTL:
		state->nerdctl = true;
		break;
	case CALL_LEAVE_NAMESPACE: /* network_prepare() was all that it waited for */
	case CALL_SOCKETCALL:
	case CALL_FOREIGN:
		break;
	}
	return reply_continue();
}

void call_handle(struct channel *channel, struct slot *slot, bool resumed)
{
	struct b4ns_container *container = channel->container;
	struct call call = { .container = container,
			     .channel = channel,
			     .slot = slot,
			     .resumed = resumed,
			     .sock = SOCK_INIT,
			     .flags = -1 };
	int result;

	container->counters[B4NS_COUNTER_CALLS]++;
	if (parked_meet(channel, slot))
		return;
	call.task = tasks_get(container->tasks, (pid_t)slot->request.pid);
	call.follows_registration = call.task->just_registered;
	call.task->just_registered = 0;
	network_prepare(container->network, call.task->tid);
	if (network_is_host(container->network)) {
		call_finish(&call, reply_continue());
		return;
	}
	result = decode_call(&call);
	if (call.kind == CALL_CONNECT || call.kind == CALL_BIND)
		network_stand_alone(container->network);
	call_finish(&call, result < 0 ? call_fail(&call, result) : dispatch(&call));
}

static void remember(const struct call *call, int64_t result, bool lost)
{
	struct memo *memo = &call->task->memo;

	*memo = (struct memo){ .valid = true,
			       .lost = lost,
			       .when = g_get_monotonic_time(),
			       .data = call->slot->request.data,
			       .cookie = call->sock.cookie,
			       .address = call->address,
			       .result = result };
	memcpy(memo->args, call->args, sizeof(memo->args));
}

void call_finish(struct call *call, struct reply reply)
{
	bool delivered;

	if (reply.kind == REPLY_LATER)
		return;
	call_reblock(call);
	/* First, or the program's close might find our reference in its way. */
	sock_clear(&call->sock);
	delivered = reply.kind == REPLY_CONTINUE ?
			    channel_continue(call->channel, call->slot) :
			    channel_answer(call->channel, call->slot, reply.result);
	if (delivered)
		call->task->searched.inode = 0;
	if (!delivered && call->kind == CALL_CONNECT)
		call->container->last_interrupted = g_get_monotonic_time();
	if ((call->acted || (call->recalled && !delivered)) && reply.kind == REPLY_RESULT)
		remember(call, reply.result, !delivered);
	channel_release(call->channel, call->slot);
	pin_restock(&call->container->context->spare);
}

/*
 * Mostly the kernel tells us when an answer came too late. For an instant it does not: the answer
 * is accepted from us, and the thread restarts the call all the same. So while signals are known
 * to be flying, a connect that is repeated soon, register for register, counts as a restart. We are
 * generous after a success: EISCONN would fail a restart, and 0 harms no real repeat.
 */
static bool may_be_restart(const struct call *call, const struct memo *memo)
{
	gint64 interrupted = call->container->last_interrupted;
	gint64 age = g_get_monotonic_time() - memo->when;

	if (call->kind != CALL_CONNECT || !interrupted ||
	    memo->when - interrupted >= SIGNALS_FLY_FOR_US)
		return false;
	return memo->result == 0 ? age < CONNECTED_RESTART_WITHIN_US :
				   memo->result == -EINPROGRESS && age < RESTART_WITHIN_US;
}

bool call_recall(struct call *call, struct reply *reply)
{
	struct memo *memo = &call->task->memo;

	if (!memo->valid || memo->cookie != call->sock.cookie)
		return false;
	call->recalled =
		(memo->lost || may_be_restart(call, memo)) &&
		memcmp(&memo->data, &call->slot->request.data, sizeof(memo->data)) == 0 &&
		memcmp(memo->args, call->args, sizeof(memo->args)) == 0 &&
		memcmp(&memo->address.storage, &call->address.storage, call->address.length) == 0;
	/* This answer can go the same way. */
	memo->valid = call->recalled && !memo->lost && memo->result == 0;
	if (!call->recalled)
		return false;
	call->acted = memo->lost;
	*reply = reply_result(memo->result);
	return true;
}

int call_take_socket(struct call *call)
{
	int result =
		sock_adopt(&call->sock, call->container, task_take_fd(call->task, call_fd(call)));

	/* We were killed while the socket was not as the program had left it. */
	if (result == 0 && call->slot->unblocked) {
		call->flags = fcntl(call->sock.fd, F_GETFL) & ~O_NONBLOCK;
		call_reblock(call);
	}
	return result;
}

/*
 * After CONTINUE the kernel looks the descriptor up again, and whoever shares the table can have
 * put a host socket there. Threads are counted before the socket is taken: one could otherwise
 * make the swap and exit in between. A thread that is alone cannot get company while it waits.
 */
int call_open(struct call *call)
{
	call->must_act = container_is_strict(call->container) &&
			 (call->indirect || call->container->state->shares_tables ||
			  task_has_threads(call->task));
	return call_take_socket(call);
}

int call_read_address(struct call *call, uint64_t pointer, int length)
{
	if (length < 0 || (size_t)length > sizeof(call->address.storage))
		return -EINVAL;
	call->address.length = (socklen_t)length;
	return task_read(call->task, pointer, &call->address.storage, (size_t)length);
}

struct reply call_fail(struct call *call, int error)
{
	bool exhausted = error == -EMFILE || error == -ENFILE || error == -ENOMEM;
	bool opens_a_way = call->kind != CALL_BIND && call->kind != CALL_GETSOCKNAME &&
			   call->kind != CALL_GETPEERNAME;

	/* The caller's own fault, and what the kernel would say. */
	if (error == -EBADF || error == -ENOTSOCK || error == -EFAULT || error == -EINVAL ||
	    error == -EMSGSIZE)
		return reply_result(error);
	if (!opens_a_way || !call_is_waiting(call))
		return reply_continue();
	event_kept(call->container, exhausted ? B4NS_REASON_RESOURCES : B4NS_REASON_NO_ACCESS,
		   "a socket", NULL);
	/* It may be a host socket. A pinned one can do no harm; any other could. */
	if (!container_is_strict(call->container))
		return reply_continue();
	call->container->counters[B4NS_COUNTER_REFUSED]++;
	return reply_result(exhausted ? -ENOBUFS : -EPERM);
}

bool call_is_waiting(const struct call *call)
{
	return channel_is_waiting(call->channel, call->slot);
}

struct record *call_note(struct call *call, uint32_t flags)
{
	struct record *record =
		records_ensure(call->container->records, call->sock.fd, call->sock.cookie);

	if (record)
		record->flags |= flags;
	else if (flags & (RECORD_REGISTERED | RECORD_SEARCH))
		call->container->state->search_epoll = true;
	return record;
}

void call_unnote(const struct call *call, uint32_t flags)
{
	struct record *record = records_find(call->container->records, call->sock.cookie);

	if (record)
		record->flags &= ~flags;
}

bool call_is_noted(const struct call *call, uint32_t flags)
{
	const struct record *record = records_find(call->container->records, call->sock.cookie);

	return record && (record->flags & flags);
}

bool call_is_blocking(struct call *call)
{
	if (call->flags < 0)
		call->flags = fcntl(call->sock.fd, F_GETFL);
	return !(call->flags & O_NONBLOCK);
}

void call_unblock(struct call *call)
{
	if (call->slot->unblocked || !call_is_blocking(call))
		return;
	call->slot->unblocked = true;
	fcntl(call->sock.fd, F_SETFL, call->flags | O_NONBLOCK);
}

void call_reblock(struct call *call)
{
	if (call->slot->unblocked && call->flags >= 0)
		fcntl(call->sock.fd, F_SETFL, call->flags);
	call->slot->unblocked = false;
}
