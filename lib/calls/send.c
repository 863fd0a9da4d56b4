/*
 * Sends with MSG_FASTOPEN, which connect. We make one a connect and then a send, as the kernel does
 * when it has no cookie for the server.
 *
 * UDP's are for udp/.
 *
 * Through socketcall the filter cannot see the flags, so every send comes here; and since the flags
 * could change after we had looked, a strict container's are all made by a credential helper.
 */
#include "calls/send.h"

#include "calls/connect.h"
#include "model/config.h"
#include "model/extras.h"
#include "notify/message.h"
#include "notify/sending.h"
#include "sockets/strict.h"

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
	EXTRA_RUN(prepare_uplink, container);
	return call_take_socket(call) == 0 && EXTRA_ASK(takes_datagrams, call);
}

struct reply handle_send(struct call *call)
{
	bool opens = send_flags(call) & MSG_FASTOPEN;
	struct reply reply;
	int result;

	if (!opens && is_addressed_datagram(call)) {
		if (!call_recall(call, &reply))
			reply = extras.send_datagram(call);
		if (reply.kind != REPLY_CONTINUE)
			return reply;
	}
	if (!opens && !(call->indirect && container_is_strict_for_sends(call->container)))
		return reply_continue();
	/* A SYN could carry this data past a seal that is a filter. */
	call->must_act = call_can_be_raced(call);
	result = call_take_socket(call);
	if (result == 0 && call->kind == CALL_SENDMMSG && !(uint32_t)call->args[2])
		return reply_result(0);
	if (result == 0)
		result = message_read_address(call);
	if (result < 0)
		return call_fail(call, result);
	if (call_recall(call, &reply))
		return reply;
	if (!opens || !sock_is_tcp(&call->sock))
		return call->must_act ? send_by_helper(call) : reply_continue();
	if (call->address.length >= sizeof(sa_family_t) && call->address.any.sa_family == AF_UNSPEC)
		return reply_result(-EOPNOTSUPP);
	return connect_tcp(call);
}
