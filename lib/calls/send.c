/*
 * Sends with MSG_FASTOPEN, which connect. We make one a connect and then a send, as the kernel does
 * when it has no cookie for the server.
 *
 * Through socketcall the filter cannot see the flags, so every send comes here; and since the flags
 * could change after we had looked, a strict container's are all made by a deputy.
 */
#include <poll.h>

#include "calls/handlers.h"
#include "calls/message.h"
#include "calls/parked.h"
#include "fd.h"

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
	const struct message *message = errand->message;
	struct iovec piece = { message->data->data, message->data->len };
	struct msghdr header = { .msg_name = errand->address ? &errand->address->any : NULL,
				 .msg_namelen = errand->address ? errand->address->length : 0,
				 .msg_iov = &piece,
				 .msg_iovlen = 1,
				 .msg_control = message->control->data,
				 .msg_controllen = message->control->len };
	/* With MSG_ZEROCOPY the kernel would go on reading our copy after we have freed it. */
	int flags = (errand->flags & ~(MSG_FASTOPEN | MSG_ZEROCOPY)) | MSG_NOSIGNAL;

	for (;;) {
		int sent = or_errno(
			sendmsg(errand->fd, &header, flags | (errand->polls ? MSG_DONTWAIT : 0)));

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

static struct reply send_by_deputy(struct call *call)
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

struct reply handle_send(struct call *call)
{
	bool opens = send_flags(call) & MSG_FASTOPEN;
	struct reply reply;
	int result;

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
	if (!opens || call->sock.side == SIDE_NOT_TCP)
		return call->must_act ? send_by_deputy(call) : reply_continue();
	if (call->address.length >= sizeof(sa_family_t) && call->address.any.sa_family == AF_UNSPEC)
		return reply_result(-EOPNOTSUPP);
	return connect_tcp(call);
}
