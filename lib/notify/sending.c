/* Sends that we make for a program. */
#include "notify/sending.h"

#include <poll.h>

#include "notify/held.h"
#include "notify/message.h"

struct sending {
	int fd, flags;
	bool polls;
	struct raw_address *address;
	const struct message *message;
};

int send_flags(const struct call *call)
{
	return (int)call->args[call->kind == CALL_SENDMSG ? 2 : 3];
}

/* A helper may be ended at any time, so it never waits with a part of a stream sent. */
static int send_message(void *data)
{
	const struct sending *sending = data;

	for (;;) {
		int sent = message_send(sending->fd, sending->message, sending->address,
					sending->flags | (sending->polls ? MSG_DONTWAIT : 0));

		if (sent != -EAGAIN || !sending->polls)
			return sent;
		poll(&(struct pollfd){ .fd = sending->fd, .events = POLLOUT }, 1, -1);
	}
}

struct reply send_opening(struct call *call)
{
	g_auto(message_t) message = { 0 };
	struct sending sending = { call->sock.fd, send_flags(call) | MSG_DONTWAIT,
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
	return reply_result(message_report(call, send_message(&sending)));
}

static struct reply report_sent(struct call *call, int sent)
{
	return reply_result(message_report(call, sent));
}

struct reply send_by_helper(struct call *call)
{
	g_auto(message_t) message = { 0 };
	struct sending sending = { call->sock.fd, send_flags(call),
				   .address = call->address.length ? &call->address : NULL,
				   .message = &message };
	int result = message_read(call, &message);

	if (result < 0)
		return call_fail(call, result);
	sending.polls = call->sock.type == SOCK_STREAM && call_is_blocking(call) &&
			!(sending.flags & MSG_DONTWAIT);
	return hold_for_helper(call, message.fds, send_message, &sending, report_sent);
}
