/*
 * setsockopt of a rare option: from now on, replay must look at it. See switch/options.c. And,
 * where a profile traps them, TCP's options on a socket that is only passing for TCP.
 */
#include "calls/datagram.h"
#include "calls/handlers.h"
#include "kernel.h"
#include "network/network.h"
#include "switch/options.h"

enum { IPTABLES_REPLACE = 64 }; /* IPT_SO_SET_REPLACE and IP6T_SO_SET_REPLACE */

static bool is_make_believe(struct call *call)
{
	int level = (int)call->args[1];

	if (!call->container->state->has_supplied || level == SOL_SOCKET ||
	    call_take_socket(call) < 0)
		return false;
	return call_is_noted(call, RECORD_SUPPLIED) && call->sock.side == SIDE_OTHER &&
	       (level == IPPROTO_TCP || level == IPPROTO_IP || level == IPPROTO_IPV6);
}

static bool joins_group(int level, int name)
{
	if (level != IPPROTO_IP && level != IPPROTO_IPV6)
		return false;
	return name == MCAST_JOIN_GROUP || name == MCAST_JOIN_SOURCE_GROUP ||
	       (level == IPPROTO_IP ?
			name == IP_ADD_MEMBERSHIP || name == IP_ADD_SOURCE_MEMBERSHIP :
			name == IPV6_ADD_MEMBERSHIP);
}

struct reply handle_setsockopt(struct call *call)
{
	int level = (int)call->args[1], name = (int)call->args[2];

	if ((level == IPPROTO_IP || level == IPPROTO_IPV6) && name == IPTABLES_REPLACE)
		network_expect_rules(call->container->network);
	if (is_make_believe(call))
		return reply_result(0);
	if (!trap_matches(CALL_SETSOCKOPT, call->args) ||
	    options_note(call->container, level, name) || call_take_socket(call) < 0)
		return reply_continue();
	/* One that we cannot read back, or have never heard of. */
	if (call->sock.side == SIDE_CONTAINER)
		call_note(call, RECORD_ODD_OPTION);
	else if (joins_group(level, name) && datagram_is_ours(call))
		return datagram_keep_inside(call);
	return reply_continue();
}

/* Every option reads as 0, but that nothing is ever delayed. */
struct reply handle_getsockopt(struct call *call)
{
	int value = (int)call->args[1] == IPPROTO_TCP && (int)call->args[2] == TCP_NODELAY;
	int room, result;

	if (!is_make_believe(call))
		return reply_continue();
	result = task_read(call->task, call->args[4], &room, sizeof(room));
	if (result == 0 && room < 0)
		result = -EINVAL;
	if (!call_is_waiting(call))
		return reply_cancelled();
	if (result < 0)
		return reply_result(result);
	room = MIN(room, (int)sizeof(value));
	result = task_write(call->task, call->args[3], &value, (size_t)room);
	return reply_result(
		result < 0 ? result : task_write(call->task, call->args[4], &room, sizeof(room)));
}
