/* getsockname and getpeername: a switched socket answers with its virtual names. */
#include "calls/name.h"

#include "sockets/records.h"
#include "switch/names.h"

/* The kernel's answer would show a client on the host's loopback as localhost. */
static struct reply fail(struct call *call, int error)
{
	const struct state *state = call->container->state;
	struct reply reply = call_fail(call, error);

	if (reply.kind == REPLY_CONTINUE && (state->has_local_client || state->names_callers))
		return reply_result(-ENOBUFS);
	return reply;
}

static struct reply write_name(struct call *call, const struct raw_address *name)
{
	struct reply reply;
	int room, result;

	/* A restart would take the length that we wrote for the size of a buffer that is shorter.
	 */
	if (call_recall(call, &reply))
		return reply;
	result = task_read(call->task, call->args[2], &room, sizeof(room));
	if (result == 0 && room < 0)
		result = -EINVAL;
	if (!call_is_waiting(call))
		return reply_cancelled();
	if (result == 0)
		result = task_write_name(call->task, call->args[1], call->args[2], (socklen_t)room,
					 name);
	call->acted = result == 0 && (socklen_t)room < name->length;
	return result < 0 ? fail(call, result) : reply_result(0);
}

struct reply handle_name(struct call *call)
{
	struct b4ns_container *container = call->container;
	bool peer = call->kind == CALL_GETPEERNAME;
	const struct record *record;
	enum b4ns_socket_kind kind;
	struct raw_address raw;
	struct address name;
	int family, result;

	if (peer ? records_are_empty(container->records) && !container->state->names_callers :
		   !container->state->has_switched)
		return reply_continue();
	result = call_take_socket(call);
	if (result < 0)
		return fail(call, result);
	if (!(peer ? names_peer(container, &call->sock, &name) :
		     names_local(container, &call->sock, &name, &kind)))
		return reply_continue();

	record = records_find(container->records, call->sock.cookie);
	family = call->sock.family;
	if (record && (record->flags & RECORD_SUPPLIED))
		family = record->flags & RECORD_INET6 ? AF_INET6 : AF_INET;
	raw = address_to_raw(&name, family);
	return write_name(call, &raw);
}
