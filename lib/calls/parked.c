/*
 * Calls that wait: for a handshake, or for a deputy. The kernel does not say when a signal takes
 * the caller away, so we look now and then; until we have, we hold the program's socket open.
 */
#include "calls/parked.h"

#include <string.h>

#include "context.h"
#include "fd.h"
#include "loop.h"
#include "network/network.h"
#include "notify/deputy.h"

enum { LOOK_EVERY_US = 100 * 1000 };

struct parked {
	struct call call;
	resume_fn resume;
	struct helper *deputy;
	int other; /* what is waited on, if that is not the socket */
	struct watch *watch;
	struct timer *timer;
};

static void *key_of(const struct slot *slot)
{
	return GUINT_TO_POINTER(slot->request.pid);
}

/* Frees parked and leaves its call in *call. Returns the deputy's result, or else result. */
static int unpark(struct parked *parked, struct call *call, int result)
{
	struct b4ns_container *container = parked->call.container;

	*call = parked->call;
	call->task = tasks_get(container->tasks, (pid_t)call->slot->request.pid);
	call->flags = -1;
	g_hash_table_remove(container->parked, key_of(call->slot));
	watch_free(parked->watch);
	fd_clear(&parked->other);
	timer_cancel(&parked->timer);
	if (parked->deputy) {
		result = helper_stop(parked->deputy);
		call->acted = result != -ECANCELED;
		container->deputies--;
	}
	g_free(parked);
	return result;
}

static void wake(struct parked *parked, int result)
{
	resume_fn resume = parked->resume;
	struct call call;

	result = unpark(parked, &call, result);
	if (!resume)
		call_finish(&call, reply_result(result == -ECANCELED ? -EINTR : result));
	else
		call_finish(&call, call_is_waiting(&call) ?
					   resume(&call, result) :
					   reply_result(call.acted ? result : -EINTR));
}

static void on_ready(void *data, G_GNUC_UNUSED uint32_t events)
{
	wake(data, 0);
}

static void look(void *data);

static void look_later(struct parked *parked)
{
	gint64 next = g_get_monotonic_time() + LOOK_EVERY_US, deadline = parked->call.deadline;

	timer_start(parked->call.container->context->loop, &parked->timer,
		    deadline ? MIN(deadline, next) : next, look, parked);
}

static void look(void *data)
{
	struct parked *parked = data;
	gint64 deadline = parked->call.deadline;

	if (!call_is_waiting(&parked->call) || (deadline && deadline <= g_get_monotonic_time()))
		wake(parked, -ETIME);
	else
		look_later(parked);
}

static struct reply refuse(struct call *call, int error)
{
	if (!call_is_waiting(call))
		return reply_cancelled();
	if (!call->container->counters[B4NS_COUNTER_REFUSED]++)
		container_log(call->container, B4NS_LOG_WARNING, "cannot let a call wait: %s",
			      error == E2BIG ? "too many are waiting already" : g_strerror(error));
	return reply_result(error == EACCES || error == EPERM ? -EPERM : -ENOBUFS);
}

static struct reply park(struct call *call, struct helper *deputy, int other, resume_fn resume)
{
	struct b4ns_container *container = call->container;
	int own = other < 0 ? call->sock.fd : other;
	g_autofree struct parked *parked = g_new0(struct parked, 1);

	parked->watch = watch_new(container->context->loop, WATCH_CHORE,
				  deputy ? helper_get_fd(deputy) : own, deputy ? EPOLLIN : EPOLLOUT,
				  on_ready, parked);
	if (!parked->watch) {
		int error = errno;

		if (deputy)
			helper_stop(deputy);
		fd_clear(&other);
		return refuse(call, error);
	}
	call_reblock(call);
	parked->call = *call;
	parked->resume = resume;
	parked->deputy = deputy;
	parked->other = other;
	container->deputies += deputy != NULL;
	look_later(parked);
	g_hash_table_insert(container->parked, key_of(call->slot), g_steal_pointer(&parked));
	return (struct reply){ REPLY_LATER, 0 };
}

static bool is_full(const struct b4ns_container *container)
{
	return g_hash_table_size(container->parked) >= MAX_PARKED;
}

struct reply park_until_writable(struct call *call, resume_fn resume)
{
	return is_full(call->container) ? refuse(call, E2BIG) : park(call, NULL, -1, resume);
}

struct reply park_until_ready(struct call *call, int other, resume_fn resume)
{
	auto_fd fd = other;

	if (fd < 0 || is_full(call->container))
		return refuse(call, fd < 0 ? -fd : E2BIG);
	return park(call, NULL, fd_steal(&fd), resume);
}

struct reply park_for_deputy(struct call *call, const GArray *also, helper_fn work, void *data,
			     resume_fn resume)
{
	g_autoptr(GArray) keep = g_array_new(FALSE, FALSE, sizeof(int));
	auto_fd owner = network_open_owner(call->container->network);
	struct helper *deputy;

	if (is_full(call->container) || call->container->deputies >= MAX_DEPUTIES)
		return refuse(call, E2BIG);
	g_array_append_val(keep, call->sock.fd);
	if (also)
		g_array_append_vals(keep, also->data, also->len);
	deputy = deputy_start(call->channel, call->slot, owner, keep, work, data);
	return deputy ? park(call, deputy, -1, resume) : refuse(call, errno);
}

bool parked_meet(struct channel *channel, struct slot *slot)
{
	struct b4ns_container *container = channel->container;
	struct parked *parked = g_hash_table_lookup(container->parked, key_of(slot));
	struct call *call = parked ? &parked->call : NULL;
	g_auto(sock_t) now = SOCK_INIT;

	if (!parked)
		return false;

	/* A restart leaves the deputy at its work, or a fast timer would never let it finish. */
	if (parked->deputy && call->channel == channel &&
	    memcmp(&call->slot->request.data, &slot->request.data, sizeof(slot->request.data)) ==
		    0 &&
	    sock_adopt(&now, container,
		       task_take_fd(tasks_get(container->tasks, (pid_t)slot->request.pid),
				    call_fd(call))) == 0 &&
	    now.cookie == call->sock.cookie) {
		channel_release(channel, call->slot);
		call->slot = slot;
		return true;
	}
	wake(parked, -ETIME);
	return false;
}

/* The slots are left as they are, for whoever resumes the container. */
void parked_cancel_all(struct b4ns_container *container, const struct channel *channel)
{
	g_autoptr(GList) all = g_hash_table_get_values(container->parked);

	for (const GList *item = all; item; item = item->next) {
		struct parked *parked = item->data;
		struct call call;

		if (channel && parked->call.channel != channel)
			continue;
		unpark(parked, &call, 0);
		sock_clear(&call.sock);
		if (channel)
			channel_release(channel, call.slot);
	}
}
