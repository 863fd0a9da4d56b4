/*
 * setsockopt of a rare option: from now on, replay must look at it. See sockets/options.c. An
 * option that would undo the seal never reaches a host socket. And, where a profile traps them,
 * TCP's options on a socket that is only passing for TCP.
 */
#include "calls/sockopt.h"

#include <linux/filter.h>
#include <string.h>

#include "model/extras.h"
#include "network/network.h"
#include "notify/held.h"
#include "sockets/options.h"
#include "sockets/seal.h"
#include "sys/fd.h"
#include "sys/kernel.h"

enum { IPTABLES_REPLACE = 64 }; /* IPT_SO_SET_REPLACE and IP6T_SO_SET_REPLACE */

enum { LONGEST_VALUE = 64 * 1024, OLD_RCVTIMEO = 20, OLD_SNDTIMEO = 21 };

struct setting {
	const struct call *call;
	GByteArray *value;
	struct sock_filter *filter; /* what the value points to, if it is a filter */
};

static int read_filter(struct setting *setting)
{
	const struct call *call = setting->call;
	size_t word = call->narrow ? sizeof(uint32_t) : sizeof(uint64_t);
	struct sock_fprog program = { 0 };
	uint32_t narrow;
	uint64_t pointer = 0;

	if (setting->value->len != 2 * word)
		return -EINVAL;
	memcpy(&program.len, setting->value->data, sizeof(program.len));
	memcpy(call->narrow ? (void *)&narrow : &pointer, setting->value->data + word, word);
	program.filter = setting->filter = g_new0(struct sock_filter, program.len);
	g_byte_array_append(g_byte_array_set_size(setting->value, 0), (guint8 *)&program,
			    sizeof(program));
	return task_read(call->task, call->narrow ? narrow : pointer, setting->filter,
			 program.len * sizeof(*setting->filter));
}

/* The few values that a 32-bit program lays out in another way than we do. */
static void widen(GByteArray *value, int level, int name)
{
	int32_t words[2];

	if (value->len < sizeof(words))
		return;
	memcpy(words, value->data, sizeof(words));
	if (level == SOL_SOCKET && (name == OLD_RCVTIMEO || name == OLD_SNDTIMEO)) {
		struct timeval time = { words[0], words[1] };

		g_byte_array_append(g_byte_array_set_size(value, 0), (guint8 *)&time, sizeof(time));
	} else if ((level == IPPROTO_IP || level == IPPROTO_IPV6) && name >= MCAST_JOIN_GROUP &&
		   name <= MCAST_MSFILTER) {
		g_byte_array_prepend(value, (guint8 *)words,
				     sizeof(*words)); /* padding follows the link */
	}
}

static int set_as_caller(void *data)
{
	const struct setting *setting = data;
	const struct call *call = setting->call;

	return or_errno(setsockopt(call->sock.fd, (int)call->args[1], (int)call->args[2],
				   setting->value->data, setting->value->len));
}

static struct reply set_by_helper(struct call *call)
{
	int level = (int)call->args[1], name = (int)call->args[2], length = (int)call->args[4];
	g_autoptr(GByteArray) value = g_byte_array_new();
	struct setting setting = { call, value };
	struct reply reply;
	int result = length < 0 || length > LONGEST_VALUE ? -EINVAL : 0;

	if (result == 0)
		result = task_read(call->task, call->args[3],
				   g_byte_array_set_size(value, (guint)length)->data,
				   (size_t)length);
	if (result == 0 && level == SOL_SOCKET &&
	    (name == SO_ATTACH_FILTER || name == SO_ATTACH_REUSEPORT_CBPF))
		result = read_filter(&setting);
	else if (result == 0 && call->narrow && sizeof(long) > sizeof(int32_t))
		widen(value, level, name);
	reply = result < 0 ? call_fail(call, result) :
			     hold_for_helper(call, NULL, set_as_caller, &setting, NULL);
	g_free(setting.filter);
	return reply;
}

static bool is_make_believe(struct call *call)
{
	int level = (int)call->args[1];

	if (!call->container->state->has_supplied || level == SOL_SOCKET ||
	    call_take_socket(call) < 0)
		return false;
	return call_is_noted(call, RECORD_SUPPLIED) && call->sock.side == SIDE_OTHER &&
	       (level == IPPROTO_TCP || level == IPPROTO_IP || level == IPPROTO_IPV6);
}

struct reply handle_setsockopt(struct call *call)
{
	int level = (int)call->args[1], name = (int)call->args[2], result;
	bool unseals = seal_is_broken_by(call->container->context->seal, level, name);
	bool is_plain = !trap_matches(CALL_SETSOCKOPT, call->args) ||
			options_note(call->container, level, name);
	struct reply reply = reply_continue();

	if ((level == IPPROTO_IP || level == IPPROTO_IPV6) && name == IPTABLES_REPLACE)
		network_expect_rules(call->container->network);
	if (is_make_believe(call))
		return reply_result(0);
	/* Through socketcall, any option can become another after we have looked. */
	call->must_act = call->indirect || (unseals && call_can_be_raced(call));
	if (is_plain && !unseals && !call->must_act)
		return reply;
	result = call_take_socket(call);
	if (result < 0)
		return unseals || call->must_act ? call_fail(call, result) : reply;
	if (unseals && call->sock.side == SIDE_HOST && sock_is_tcp(&call->sock))
		return reply_result(0);
	/* One that we cannot read back, have never heard of, or may not copy. */
	if (call->sock.side == SIDE_CONTAINER && (!is_plain || (unseals && level == IPPROTO_TCP)))
		call_note(call, RECORD_ODD_OPTION);
	else if (EXTRA_ASK(takes_datagrams, call))
		reply = extras.set_datagram_option(call);
	return reply.kind == REPLY_CONTINUE && call->must_act ? set_by_helper(call) : reply;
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
