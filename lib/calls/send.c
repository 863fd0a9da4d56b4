/*
 * Sends with MSG_FASTOPEN, which connect. We make one a connect and then a send, as the kernel does
 * when it has no cookie for the server.
 *
 * UDP's are for datagram.c.
 *
 * Through socketcall the filter cannot see the flags, so every send comes here; and since the flags
 * could change after we had looked, a strict container's are all made by a deputy.
 */
#include <poll.h>

#include "calls/datagram.h"
#include "calls/handlers.h"
#include "calls/message.h"
#include "calls/parked.h"
#include "config.h"
#include "network/network.h"

struct errand {
	int fd, flags;
	bool polls;
	struct raw_address *address;
	const struct message *message;
};

int send_flags(const struct call *call)
{
	return (int)call->args[call->kind == CALL_SENDMSG ? 2 : 3];
}

/* A deputy may be ended at any time, so it never waits with a part of a stream sent. */
static int send_message(void *data)
{
	const struct errand *errand = data;

	for (;;) {
		int sent = message_send(errand->fd, errand->message, errand->address,
					errand->flags | (errand->polls ? MSG_DONTWAIT : 0));

		if (sent != -EAGAIN || !errand->polls)
			return sent;
		poll(&(struct pollfd){ .fd = errand->fd, .events = POLLOUT }, 1, -1);
	}
}

struct reply send_opening(struct call *call)
{
	g_auto(message_t) message = { 0 };
	struct errand errand = { call->sock.fd, send_flags(call) | MSG_DONTWAIT,
				 .message = &message };
	int result = message_read(call, &message);

	call->acted = false;
	if (!call_is_waiting(call))
		return reply_cancelled();
	if (result < 0)
		return reply_result(result);
	/* Control messages would be judged by our privileges; none is needed to open a stream. */
	g_byte_array_set_size(message.control, 0);
	call->acted = true;
	return reply_result(message_report(call, send_message(&errand)));
}

static struct reply report_sent(struct call *call, int sent)
{
	return reply_result(message_report(call, sent == -ECANCELED ? -EINTR : sent));
}

struct reply send_by_deputy(struct call *call)
{
	g_auto(message_t) message = { 0 };
	struct errand errand = { call->sock.fd, send_flags(call),
				 .address = call->address.length ? &call->address : NULL,
				 .message = &message };
	int result = message_read(call, &message);

	if (result < 0)
		return call_fail(call, result);
	errand.polls = call->sock.type == SOCK_STREAM && call_is_blocking(call) &&
		       !(errand.flags & MSG_DONTWAIT);
	return park_for_deputy(call, message.fds, send_message, &errand, report_sent);
}

/* Most sends that come here have no address, and are let go at the least cost. */
static bool is_addressed_datagram(struct call *call)
{
	struct b4ns_container *container = call->container;
	struct address address;

	if ((config_udp(container->config) != UDP_ALL && !container->state->has_datagrams) ||
	    (call->kind == CALL_SENDMMSG && !(uint32_t)call->args[2]) ||
	    message_read_address(call) < 0 ||
	    !address_from_sockaddr(&call->address.any, call->address.length, &address))
		return false;
	network_stand_alone(container->network);
	return call_take_socket(call) == 0 && datagram_is_ours(call);
}

struct reply handle_send(struct call *call)
{
	bool opens = send_flags(call) & MSG_FASTOPEN;
	struct reply reply;
	int result;

	if (!opens && is_addressed_datagram(call)) {
		if (!call_recall(call, &reply))
			reply = datagram_send(call);
		if (reply.kind != REPLY_CONTINUE)
			return reply;
	}
	if (!opens && !(call->indirect && container_is_strict(call->container)))
		return reply_continue();
	result = call_open(call);
	if (result == 0 && call->kind == CALL_SENDMMSG && !(uint32_t)call->args[2])
		return reply_result(0);
	if (result == 0)
		result = message_read_address(call);
	if (result < 0)
		return call_fail(call, result);
	if (call_recall(call, &reply))
		return reply;
	if (!opens || !sock_is_tcp(&call->sock))
		return call->must_act ? send_by_deputy(call) : reply_continue();
	if (call->address.length >= sizeof(sa_family_t) && call->address.any.sa_family == AF_UNSPEC)
		return reply_result(-EOPNOTSUPP);
	return connect_tcp(call);
}
