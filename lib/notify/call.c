/* One trapped call: taking its socket and its address, and answering it. */
#include "notify/call.h"

#include <fcntl.h>
#include <string.h>
#include <sys/un.h>

#include "model/event.h"
#include "sockets/records.h"
#include "sockets/strict.h"
#include "traffic/traffic.h"

enum {
	RESTART_WITHIN_US = 20 * 1000,
	CONNECTED_RESTART_WITHIN_US = G_USEC_PER_SEC,
	SIGNALS_FLY_FOR_US = 10 * G_USEC_PER_SEC,
};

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
	if (reply.kind == REPLY_CONTINUE)
		delivered = channel_continue(call->channel, call->slot);
	else
		delivered = reply.kind == REPLY_SENT ||
			    channel_answer(call->channel, call->slot, reply.result);
	if (delivered)
		call->task->searched.inode = 0;
	if (!delivered && call->kind == CALL_CONNECT)
		call->container->channels->last_interrupted = g_get_monotonic_time();
	if ((call->acted || (call->recalled && !delivered)) && reply.kind == REPLY_RESULT)
		remember(call, reply.result, !delivered);
	channels_release_slot(call->container->channels, call->slot);
}

/*
 * Mostly the kernel tells us when an answer came too late. For an instant it does not: the answer
 * is accepted from us, and the thread restarts the call all the same. So while signals are known
 * to be flying, a connect that is repeated soon, register for register, counts as a restart. We are
 * generous after a success: EISCONN would fail a restart, and 0 harms no real repeat.
 */
static bool may_be_restart(const struct call *call, const struct memo *memo)
{
	gint64 interrupted = call->container->channels->last_interrupted;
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
bool call_can_be_raced(struct call *call)
{
	return call->indirect || call->container->state->shares_tables ||
	       task_has_threads(call->task);
}

int call_open(struct call *call)
{
	call->must_act = container_is_strict(call->container) && call_can_be_raced(call);
	return call_take_socket(call);
}

int call_read_address(struct call *call, uint64_t pointer, int length)
{
	if (length < 0 || (size_t)length > sizeof(call->address.storage))
		return -EINVAL;
	call->address.length = (socklen_t)length;
	return task_read(call->task, pointer, &call->address.storage, (size_t)length);
}

/* It may be a host socket. A sealed one can do no harm, unless the call would get past the seal. */
static bool may_continue_unseen(struct call *call, bool for_good)
{
	const struct b4ns_container *container = call->container;
	bool sends = call->kind == CALL_SENDTO || call->kind == CALL_SENDMSG ||
		     call->kind == CALL_SENDMMSG;
	/* Whoever shares the table could be given the first one while this call is on its way. */
	bool has_none = !container->state->has_switched && !container->state->shares_tables &&
			!task_has_threads(call->task);

	if (call->kind == CALL_BIND || call->kind == CALL_SETSOCKOPT) {
		/* Where a security module keeps us out, the program is better slow than refused. */
		container->state->stays_slow |=
			for_good && !has_none && !container->state->has_switched;
		return has_none || container->state->stays_slow;
	}
	return !container_is_strict(container) &&
	       (has_none || !sends || !container_is_strict_for_sends(container));
}

static void report(const struct call *call, enum b4ns_outcome outcome, const char *cause,
		   const struct address *peer)
{
	struct b4ns_connection connection = { outcome, cause, call->sock.protocol,
					      .thread = (pid_t)call->slot->request.pid };

	if (peer)
		connection.peer = *peer;
	event_connection(call->container, &connection);
}

void call_report_kept(const struct call *call, enum b4ns_reason reason, const struct address *peer)
{
	bool udp = sock_is_udp(&call->sock);

	event_kept(call->container, reason,
		   udp	? "a datagram socket for" :
		   peer ? "a connection to" :
			  "a connection",
		   peer);
	if (!udp)
		traffic_note_kept(call->container->context->traffic);
	report(call, B4NS_OUTCOME_KEPT, b4ns_reason_describe(reason), peer);
}

void call_report_refused(const struct call *call, const char *cause, const struct address *peer)
{
	report(call, B4NS_OUTCOME_REFUSED, cause, peer);
}

struct reply call_fail(struct call *call, int error)
{
	bool exhausted = error == -EMFILE || error == -ENFILE || error == -ENOMEM;
	bool opens_a_way = call->kind != CALL_GETSOCKNAME && call->kind != CALL_GETPEERNAME;

	/* The caller's own fault, and what the kernel would say. */
	if (error == -EBADF || error == -ENOTSOCK || error == -EFAULT || error == -EINVAL ||
	    error == -EMSGSIZE)
		return reply_result(error);
	if (!opens_a_way || !call_is_waiting(call))
		return reply_continue();
	event_kept(call->container, exhausted ? B4NS_REASON_RESOURCES : B4NS_REASON_NO_ACCESS,
		   "a socket", NULL);
	if (may_continue_unseen(call, !exhausted))
		return reply_continue();
	call_report_refused(
		call,
		b4ns_reason_describe(exhausted ? B4NS_REASON_RESOURCES : B4NS_REASON_NO_ACCESS),
		NULL);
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

/* Programs reach a socket with a long path through /proc/self/fd, and a helper is not "self". */
struct raw_address call_address_for_helper(const struct call *call)
{
	struct raw_address copy = call->address;
	static const char self[] = "/proc/self/";
	struct sockaddr_un *local = (struct sockaddr_un *)&copy.storage;
	g_autofree char *path = g_strndup(local->sun_path, sizeof(local->sun_path));
	g_autofree char *spelled = NULL;

	if (local->sun_family != AF_UNIX || !g_str_has_prefix(path, self))
		return copy;
	spelled = g_strdup_printf("/proc/%d/%s", procfs_read_tgid(call->task->tid, true),
				  path + strlen(self));
	if (strlen(spelled) >= sizeof(local->sun_path))
		return copy;
	g_strlcpy(local->sun_path, spelled, sizeof(local->sun_path));
	copy.length = (socklen_t)SUN_LEN(local);
	return copy;
}

bool call_has_short_address(const struct call *call)
{
	return !call->indirect && (uint32_t)call->args[2] < sizeof(struct sockaddr_in);
}
