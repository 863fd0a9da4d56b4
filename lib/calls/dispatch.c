/* The road of every call: receive it, decode it, pass it to its handler, and answer. */
#include "calls/dispatch.h"

#include "calls/accept.h"
#include "calls/bind.h"
#include "calls/connect.h"
#include "calls/epoll_ctl.h"
#include "calls/listen.h"
#include "calls/name.h"
#include "calls/send.h"
#include "calls/sockopt.h"
#include "enforce/enforce.h"
#include "model/extras.h"
#include "network/network.h"
#include "notify/decode.h"
#include "notify/held.h"
#include "notify/landlock.h"
#include "switch/instances.h"
#include "sys/kernel.h"

enum { COSTLY_US = 4000, LONGEST_REST_US = G_USEC_PER_SEC, CALLS_AT_ONCE = 256 };

/* No program starts under rules that the kernel has never had. */
static struct reply handle_exec(struct call *call)
{
	struct b4ns_container *container = call->container;
	bool is_first = !container->state->resolvers.are_settled;

	enforce_note_call(container, call->task->tid);
	if (!is_first || !enforce_has_rules(container) || enforce_is_in_kernel(container) ||
	    !network_get_routes(container->network))
		return reply_continue();
	container->state->resolvers.are_settled = false;
	return reply_result(-EPERM);
}

static struct reply dispatch(struct call *call)
{
	struct b4ns_container *container = call->container;

	switch (call->kind) {
	case CALL_CONNECT:
		EXTRA_RUN(prepare_uplink, container);
		enforce_note_call(container, call->task->tid);
		return handle_connect(call);
	case CALL_EXEC:
		return handle_exec(call);
	case CALL_BIND:
		EXTRA_RUN(prepare_uplink, container);
		return handle_bind(call);
	case CALL_LISTEN:
		return handle_listen(call);
	case CALL_ACCEPT:
	case CALL_ACCEPT4:
		return handle_accept(call);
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
		container->state->shares_tables |= trap_matches(CALL_CLONE, call->args);
		break;
	case CALL_LANDLOCK:
		landlock_note(container->landlock, call->task->tid,
			      task_take_fd(call->task, call_fd(call)));
		break;
	case CALL_NERDCTL:
		container->state->nerdctl = true;
		break;
	case CALL_LEAVE_NAMESPACE: /* network_prepare() was all that it waited for */
	case CALL_SOCKETCALL:
	case CALL_FOREIGN:
		break;
	}
	return reply_continue();
}

static void handle(struct channel *channel, struct slot *slot, bool resumed)
{
	struct b4ns_container *container = channel->container;
	struct call call = { container,		 channel,	    slot,
			     .resumed = resumed, .sock = SOCK_INIT, .flags = -1 };
	int result;

	container->counters[B4NS_COUNTER_CALLS]++;
	if (held_meet(channel, slot))
		return;
	call.task = tasks_get(container->channels->tasks, (pid_t)slot->request.pid);
	accept_note_call(&call);
	network_prepare(container->network, call.task->tid);
	if (network_is_host(container->network)) {
		call_finish(&call, reply_continue());
		return;
	}
	result = decode_call(&call);
	call_finish(&call, result < 0 ? call_fail(&call, result) : dispatch(&call));
}

void calls_handle(struct channel *channel, struct slot *slot)
{
	handle(channel, slot, false);
}

void calls_resume(struct b4ns_container *container)
{
	struct channels *channels = container->channels;

	if (!channels->must_resume)
		return;
	for (uint32_t i = 0; i < container->state->slots_used; i++) {
		struct slot *slot = &container->state->slots[i];
		struct channel *channel = channels_find_waiting(channels, slot);

		if (channel)
			handle(channel, slot, true);
		else
			channels_release_slot(channels, slot);
	}
	channels->must_resume = false;
}

static void hang_up(struct channel *channel)
{
	struct b4ns_container *container = channel->container;

	held_drop_channel(channel);
	g_ptr_array_remove(container->channels->all, channel);
	if (!container->channels->all->len)
		container_end(container);
}

/* Where containers share a thread, one whose call was costly then sits out for as long. */
static void charge(struct channel *channel, gint64 spent)
{
	const struct b4ns_container *container = channel->container;

	if (spent > COSTLY_US && container->channels->loop != container->loop &&
	    container->context->containers->len > 1)
		watch_rest(channel->watch, MIN(spent, LONGEST_REST_US));
}

struct received {
	struct slot *slots[CALLS_AT_ONCE];
	size_t count;
};

static bool receive(struct channel *channel, struct received *received)
{
	struct slot *slot = channel_receive(channel);

	if (slot)
		received->slots[received->count++] = slot;
	return slot;
}

/*
 * A signal can fail a call only until we have received it. So where several threads are calling, we
 * receive all that wait before we work on any. They may have been made after a change of the
 * network that we have yet to hear of.
 */
static void receive_more(struct channel *channel, struct received *received)
{
	size_t before = received->count;

	while (received->count < CALLS_AT_ONCE && channel_has_call(channel) &&
	       receive(channel, received))
		;
	if (received->count > before)
		loop_dispatch_events(channel->container->loop);
}

void calls_serve(void *data, uint32_t events)
{
	struct channel *channel = data;
	struct b4ns_container *container = channel->container;
	WITH_LOCK(&container->lock);
	gint64 start = g_get_monotonic_time();
	struct received received;

	calls_resume(container);
	if (events & EPOLLHUP) {
		hang_up(channel);
		return;
	}
	/* Receiving blocks when nothing is pending, whatever the descriptor's flags. */
	if (!(events & EPOLLIN) || container->has_ended)
		return;
	received.count = 0;
	receive(channel, &received);
	for (size_t i = 0; i < received.count; i++) {
		pid_t caller = (pid_t)received.slots[i]->request.pid;

		if (i > 0 || caller != channel->last_caller)
			receive_more(channel, &received);
		channel->last_caller = caller;
		handle(channel, received.slots[i], false);
	}
	charge(channel, g_get_monotonic_time() - start);
}
