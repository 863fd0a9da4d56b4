/*
 * accept on a listener that we give clients to; ports/queue.c explains the whole. The program gets
 * a client's host socket, or else what is first in the listener's own queue.
 *
 * A blocking call waits with us, and not in the kernel. There it would take a placeholder, and
 * return that one's address for the client's.
 */
#include "calls/accept.h"

#include <fcntl.h>

#include "model/event.h"
#include "network/network.h"
#include "notify/held.h"
#include "ports/forwarder.h"
#include "ports/publish.h"
#include "ports/queue.h"
#include "sockets/records.h"
#include "sockets/search.h"
#include "switch/names.h"
#include "switch/switching.h"
#include "sys/fd.h"
#include "sys/kernel.h"
#include "sys/rescue.h"
#include "traffic/traffic.h"

static int flags_of(const struct call *call)
{
	return call->kind == CALL_ACCEPT4 ? (int)call->args[3] : 0;
}

/* The kernel leaves a connection in the queue if the program has no descriptor for it. */
static bool has_room(const struct call *call)
{
	struct switching *switching = call->container->switching;

	switching->was_out_of_fds = switching->was_out_of_fds && task_is_out_of_fds(call->task);
	return !switching->was_out_of_fds;
}

/*
 * The kernel can add the descriptor and answer in one step. But if we are killed within that, the
 * program is given 0, and it may close the socket while we still have it, which leaves it in its
 * epoll sets. So we take two steps, which the next supervisor can finish, unless the filter lets a
 * signal come between them. That shows when it happens, and leaves one descriptor behind.
 */
static int give(struct call *call, struct arrival *arrival)
{
	int *client = &arrival->fd;
	struct state *state = call->container->state;
	bool close_on_exec = flags_of(call) & SOCK_CLOEXEC;
	int number;

	sock_clear(&call->sock);
	if (state->answers_can_be_lost) {
		fcntl(*client, F_SETFD,
		      FD_CLOEXEC); /* or a second thread might get the saved copy */
		return channel_answer_with_fd(call->channel, call->slot, *client, close_on_exec);
	}
	state->accepted_cookie = arrival->cookie;
	__atomic_store_n(&state->accept_id, call->slot->request.id, __ATOMIC_RELEASE);
	number = channel_add_fd(call->channel, call->slot, *client, close_on_exec);
	if (number < 0)
		return number;
	fd_clear(client);
	if (channel_answer(call->channel, call->slot, number))
		return 0;
	state->answers_can_be_lost = true;
	*client = task_take_fd(call->task, number);
	if (sock_get_u64(*client, SO_COOKIE) != state->accepted_cookie)
		fd_clear(client);
	return -ENOENT;
}

/* A client that was put back has been counted already. */
static void note_client(const struct call *call, struct arrival *arrival)
{
	if (!arrival->cookie)
		arrival->cookie = sock_get_u64(arrival->fd, SO_COOKIE);
	if (!arrival->is_inside &&
	    traffic_add(call->container, arrival->cookie,
			&(struct tuple){ arrival->caller, arrival->dialled }))
		event_connection(call->container,
				 &(struct b4ns_connection){
					 B4NS_OUTCOME_SWITCHED, NULL, IPPROTO_TCP, arrival->dialled,
					 arrival->caller, true, call->task->tid });
}

/* Takes arrival->fd. real is the address of one that the listener itself has accepted. */
static struct reply hand_over(struct call *call, struct listener *listener, struct arrival *arrival,
			      const struct raw_address *real, socklen_t room)
{
	struct b4ns_container *container = call->container;
	struct raw_address name = address_to_raw(&arrival->caller, listener->family);
	int nonblock = flags_of(call) & SOCK_NONBLOCK, result = 0;

	/* A link-local peer keeps its scope. */
	if (IN6_IS_ADDR_LINKLOCAL(&arrival->caller.ip) && real->length)
		name = *real;
	if (arrival->mode != (nonblock ? MODE_NONBLOCKING : MODE_BLOCKING))
		fcntl(arrival->fd, F_SETFL, nonblock ? O_NONBLOCK : 0);
	container->listeners->accept_flags = nonblock;
	if (!call_is_waiting(call))
		result = -ENOENT;
	else if (call->args[1])
		result = task_write_name(call->task, call->args[1], call->args[2], room, &name);
	if (result == 0) {
		note_client(call, arrival);
		result = give(call, arrival);
	}
	if (result == 0 || result == -EFAULT || arrival->fd < 0) {
		fd_clear(&arrival->fd);
		return result ? reply_result(result) : (struct reply){ REPLY_SENT, 0 };
	}
	container->switching->was_out_of_fds = result == -EMFILE;
	/* SELinux lets the program have no socket of ours, so the kernel must accept for it. */
	if (result == -EACCES) {
		listener->reason = B4NS_REASON_LABEL;
		listener->takes_clients = false;
	}
	arrival->mode = MODE_UNKNOWN;
	if (arrival->is_inside)
		sock_get_local(arrival->fd, &arrival->dialled);
	queue_put_back(container->queue, arrival);
	return reply_result(result == -EMFILE || result == -ENOENT ? result : -ECONNABORTED);
}

/* A placeholder of an earlier supervisor's. Its client has been saved, and has a new one. */
static bool is_stale(struct b4ns_container *container, int fd, struct address *peer)
{
	return !names_of_relayed(container, fd, peer) && dial_is_ours(container, peer);
}

/* Takes the first connection of the listener's own queue, or the client that it stands for. */
static int dequeue(struct call *call, struct listener *listener, int queued,
		   struct arrival *arrival, struct raw_address *real)
{
	struct b4ns_container *container = call->container;

	for (; queued > 0; queued--) {
		*arrival = (struct arrival){ .family = listener->family,
					     .is_inside = !listener->switched,
					     .mode = MODE_BLOCKING };
		arrival->fd = rescue_accept(container->context->rescue, call->sock.fd, real, 0);
		if (arrival->fd < 0)
			return arrival->fd;
		address_from_sockaddr(&real->any, real->length, &arrival->caller);
		if (listener->switched) {
			arrival->dialled = publish_arrival(container, listener->inside.address.port,
							   ip_family(&arrival->caller.ip));
			names_of_accepted(container, arrival->fd, &arrival->caller,
					  &arrival->dialled);
			return 0;
		}
		if (queue_exchange(container->queue, listener, &call->sock, arrival)) {
			real->length = 0;
			return 0;
		}
		/* With nobody else to come, a dead connection is what the kernel would give. */
		if (!is_stale(container, arrival->fd, &arrival->caller) ||
		    (queued == 1 &&
		     queue_is_unused(container->queue, listener->inside.address.port)))
			return 0;
		close(arrival->fd);
	}
	return -EAGAIN;
}

void accept_note_call(const struct call *call)
{
	struct switching *switching = call->container->switching;

	if (switching->accepting == call->task->tid)
		switching->accepting = 0;
}

/*
 * A connection from inside needs nothing of us. But the kernel's accept runs at some later time,
 * and must still find that connection. So this ends once two threads have been accepting at once.
 */
static bool leave_to_kernel(struct call *call, const struct listener *listener)
{
	struct b4ns_container *container = call->container;
	struct switching *switching = container->switching;

	switching->accepts_overlap |= switching->accepting != 0;
	if (switching->accepts_overlap || listener->switched ||
	    held_has_acceptor(container, listener->cookie) ||
	    !queue_is_unused(container->queue, listener->inside.address.port))
		return false;
	switching->accepting = call->task->tid;
	return true;
}

static struct reply try_to_accept(struct call *call, int woken);

static struct reply wait_for_client(struct call *call)
{
	gint64 timeout;

	if (!call_is_blocking(call))
		return reply_result(-EAGAIN);
	timeout = call->deadline ? 0 : sock_get_timeout(call->sock.fd, SO_RCVTIMEO);
	if (timeout)
		call->deadline = g_get_monotonic_time() + timeout;
	return hold_for_client(call, try_to_accept);
}

static struct reply try_to_accept(struct call *call, int woken)
{
	struct queue *queue = call->container->queue;
	struct listener *listener = listeners_find(call->container, call->sock.cookie);
	int queued = listener ? listener_count_queued(listener, call->sock.fd) : -EINVAL;
	struct raw_address real = { .length = 0 };
	struct arrival arrival;
	struct reply reply;
	int room = 0, result;

	if (queued < 0 || woken < 0)
		return queued < 0 ? reply_continue() : reply_result(-EAGAIN);
	if (!has_room(call))
		return reply_result(-EMFILE);
	if (!queued && queue_is_unused(queue, listener->inside.address.port))
		return wait_for_client(call);
	if (queued && leave_to_kernel(call, listener))
		return reply_continue();
	result = call->args[1] ? task_read(call->task, call->args[2], &room, sizeof(room)) : 0;
	/* With a bad length the kernel fails the call too, and gives no address. */
	if (result < 0 || room < 0)
		return result == -EFAULT || result == 0 ? reply_result(result ? result : -EINVAL) :
							  reply_continue();
	if (queue_is_at_last(queue, listener->inside.address.port))
		forwarders_fetch(call->container, listener->inside.address.port);
	/* The listener may be a blocking one, and that flag is the program's. */
	if (!queue_take(queue, listener, &call->sock, (unsigned int)queued, &arrival))
		result = queued ? dequeue(call, listener, queued, &arrival, &real) : -EAGAIN;
	if (result == -EAGAIN || result == -EINTR)
		return wait_for_client(call);
	if (result < 0)
		return reply_result(result == -EMFILE ? -ENOBUFS : result);
	reply = hand_over(call, listener, &arrival, &real, (socklen_t)room);
	queue_tidy(queue);
	return reply;
}

struct reply handle_accept(struct call *call)
{
	const struct state *state = call->container->state;
	struct listener *listener;

	if (!(state->has_relayed || state->names_callers) ||
	    (flags_of(call) & ~(SOCK_CLOEXEC | SOCK_NONBLOCK)))
		return reply_continue();
	/* The cookie says all that we need, and servers do this all day. */
	call->sock.fd = task_take_fd(call->task, call_fd(call));
	if (call->sock.fd == -EMFILE)
		return reply_result(-ENOBUFS);
	call->sock.cookie = sock_get_u64(call->sock.fd, SO_COOKIE);
	listener = listeners_find(call->container, call->sock.cookie);
	if (!listener || listener->inside.udp ||
	    !(listener->switched ? state->names_callers : listener->takes_clients))
		return reply_continue();
	listener_note_accept(listener, call->sock.fd);
	/* Whatever an earlier supervisor did for this call, accept_resume() has undone. */
	call->resumed = false;
	return try_to_accept(call, 0);
}

struct search {
	struct b4ns_container *container;
	int number;
};

static bool find_number(pid_t tid, int fd, G_GNUC_UNUSED uint64_t inode, void *data)
{
	struct search *search = data;
	auto_fd copy = task_take_fd(tasks_get(search->container->channels->tasks, tid), fd);

	if (copy >= 0 && sock_get_u64(copy, SO_COOKIE) == search->container->state->accepted_cookie)
		search->number = fd;
	return search->number < 0;
}

/* If the last supervisor had added the descriptor, only the answer is missing. */
static void finish_giving(struct b4ns_container *container, GArray *saved)
{
	struct state *state = container->state;

	for (uint32_t i = 0; i < state->slots_used; i++) {
		const struct slot *slot = &state->slots[i];
		struct search search = { container, -1 };
		struct channel *channel = slot->request.id == state->accept_id ?
						  channels_find_waiting(container->channels, slot) :
						  NULL;
		auto_fd copy = -1;

		if (channel)
			sockets_foreach_of((pid_t)slot->request.pid, &(size_t){ MAX_SCANNED },
					   find_number, &search);
		if (search.number < 0)
			continue;
		copy = rescue_take(saved, state->accepted_cookie);
		fd_clear(&copy);
		channel_answer(channel, slot, search.number);
	}
}

static void resume_client(struct b4ns_container *container, struct saved *client)
{
	const struct record *record = records_find(container->records, client->cookie);
	uint64_t namespace = sock_get_u64(client->fd, SO_NETNS_COOKIE);
	struct arrival arrival = { .is_inside = namespace != container->context->netns_cookie };

	if (arrival.is_inside) {
		if (namespace != network_get_cookie(container->network) ||
		    !sock_get_local(client->fd, &arrival.dialled) ||
		    !sock_get_peer(client->fd, &arrival.caller) ||
		    !listeners_find_taking(container, &arrival.dialled, false) ||
		    is_stale(container, client->fd, &arrival.caller))
			return;
	} else if (record && (record->flags & RECORD_ACCEPTED)) {
		arrival.caller = record->peer;
		arrival.dialled = record->local;
	} else {
		forwarder_resume_client(container, &client->fd);
		return;
	}
	arrival.fd = fd_steal(&client->fd);
	queue_put_back(container->queue, &arrival);
}

void accept_resume(struct b4ns_container *container, GArray *saved)
{
	finish_giving(container, saved);
	/* Backwards, since each goes first, and the older ones have the lower cookies. */
	for (guint i = saved->len; i-- > 0;)
		if (g_array_index(saved, struct saved, i).fd >= 0)
			resume_client(container, &g_array_index(saved, struct saved, i));
}
