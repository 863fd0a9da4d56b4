/* A connect that we make for the program, without ever waiting ourselves. */
#include "switch/handshake.h"

#include "notify/held.h"
#include "notify/sending.h"
#include "sockets/seal.h"
#include "sys/fd.h"
#include "sys/kernel.h"

enum { NOTHING_UNDER_WAY = -EAFNOSUPPORT };

static int connect_at_once(struct call *call, const struct raw_address *address)
{
	int result;

	result = or_errno(connect(call->sock.fd, &address->any, address->length));
	/* Another thread made it blocking again, and one of the embedder's signals got us out. */
	return result == -EINTR ? -EINPROGRESS : result;
}

/*
 * While a connection is under way, connect ignores the address: it finishes the connection, or
 * collects its error. An address of the wrong family does all that, and can begin nothing.
 * SELinux judges its port all the same.
 */
static int poke(struct call *call)
{
	struct raw_address wrong = { .any.sa_family =
					     call->sock.family == AF_INET ? AF_INET6 : AF_INET,
				     .length = sizeof(wrong.in6) };

	wrong.in.sin_port = call->address.in.sin_port;
	/* In no other state would it wait, and the program had better not see the flag change. */
	if (sock_is_connecting(call->sock.fd))
		call_unblock(call);
	return connect_at_once(call, &wrong);
}

/*
 * The kernel can do the waiting, with exactly its own signal semantics, by that same rule. The
 * address that it reads again counts only if someone dissolves the connection first, and then
 * the seal refuses it.
 */
static bool kernel_may_finish(const struct call *call)
{
	return call->kind == CALL_CONNECT && call->sock.cookie == call->task->sealed &&
	       !call->must_act && seal_covers_connections(call->container->context->seal);
}

static bool waits(struct call *call)
{
	return call_is_blocking(call) &&
	       (call->kind == CALL_CONNECT || !(send_flags(call) & MSG_DONTWAIT));
}

static struct reply conclude(struct call *call, int result)
{
	call->acted = result != -EALREADY && result != -EISCONN;
	return result == 0 && call->kind != CALL_CONNECT ? send_opening(call) :
							   reply_result(result);
}

static struct reply await(struct call *call, int woken)
{
	int result = woken < 0 ? (int)call->pending : poke(call);

	if (woken == 0 && result == -EALREADY)
		return hold_for_handshake(call, await);
	/* Another thread's call has finished the connection, or dissolved it. */
	if (result == -EISCONN)
		result = 0;
	return conclude(call, result == NOTHING_UNDER_WAY ? -ECONNRESET : result);
}

struct reply handshake_carry_on(struct call *call, int result)
{
	gint64 timeout;

	if ((result != -EINPROGRESS && result != -EALREADY) || !waits(call))
		return conclude(call, result);
	timeout = call->untimed ? 0 : sock_get_timeout(call->sock.fd, SO_SNDTIMEO);
	/* After a timeout it would say EALREADY, where a first connect says EINPROGRESS. */
	if (!timeout && kernel_may_finish(call))
		return reply_continue();
	call->deadline = timeout ? g_get_monotonic_time() + timeout : 0;
	call->pending = result;
	return sock_is_connecting(call->sock.fd) ? hold_for_handshake(call, await) : await(call, 0);
}

/* What is a second call to the socket is still the first to a thread that we take over. */
static int as_first_call(struct call *call, int result)
{
	if (call->resumed && (result == 0 || result == -EISCONN))
		return call->sock.side == SIDE_HOST && !waits(call) ? -EINPROGRESS : 0;
	return call->resumed && result == -EALREADY ? -EINPROGRESS : result;
}

int handshake_begin(struct call *call, const struct raw_address *address)
{
	call_unblock(call);
	return as_first_call(call, connect_at_once(call, address));
}

bool handshake_rejoin(struct call *call, struct reply *reply)
{
	int result;

	if (kernel_may_finish(call) && sock_get_state(call->sock.fd) != TCP_CLOSE) {
		*reply = reply_continue();
		return true;
	}
	/* A blocking call that joins a handshake only waits for it. */
	result = call_is_blocking(call) && sock_get_state(call->sock.fd) == TCP_SYN_SENT &&
				 !sock_get_int(call->sock.fd, IPPROTO_TCP, TCP_FASTOPEN_CONNECT) ?
			 -EALREADY :
			 poke(call);
	call_reblock(call);
	if (result != NOTHING_UNDER_WAY)
		*reply = handshake_carry_on(call, as_first_call(call, result));
	return result != NOTHING_UNDER_WAY;
}
