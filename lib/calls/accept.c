/*
 * accept with an address. On a switched listener the kernel would give the host's view, in which a
 * client on the host's loopback looks like the container's own, and a sibling like the host. So we
 * accept, and give the program the new socket with the address that it should see.
 */
#include "calls/accept.h"

#include <fcntl.h>
#include <poll.h>
#include <string.h>

#include "notify/held.h"
#include "ports/forwarder.h"
#include "ports/publish.h"
#include "queue/queue.h"
#include "sockets/records.h"
#include "switch/names.h"
#include "switch/switching.h"
#include "sys/fd.h"
#include "sys/kernel.h"
#include "sys/rescue.h"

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
static int give(struct call *call, int *client)
{
	struct state *state = call->container->state;
	bool close_on_exec = flags_of(call) & SOCK_CLOEXEC;
	uint64_t cookie;
	int number;

	sock_clear(&call->sock);
	if (state->answers_can_be_lost)
		return channel_answer_with_fd(call->channel, call->slot, *client, close_on_exec);
	number = channel_add_fd(call->channel, call->slot, *client, close_on_exec);
	if (number < 0)
		return number;
	cookie = sock_get_u64(*client, SO_COOKIE);
	fd_clear(client);
	if (channel_answer(call->channel, call->slot, number))
		return 0;
	state->answers_can_be_lost = true;
	*client = task_take_fd(call->task, number);
	if (sock_get_u64(*client, SO_COOKIE) != cookie)
		fd_clear(client);
	return -ENOENT;
}

/* Puts the host connection in the place of *client, if that is a placeholder for one. */
static bool exchange(struct call *call, int *client, struct address *peer, struct address *local)
{
	struct state *state = call->container->state;
	struct arrival arrival;

	if (!queue_exchange(call->container->queue, &call->sock, peer, &arrival))
		return false;
	fd_clear(client);
	*client = arrival.fd;
	*peer = arrival.caller;
	*local = arrival.dialled;
	if (!(flags_of(call) & SOCK_NONBLOCK))
		fcntl(*client, F_SETFL, 0);
	getpeername(*client, (struct sockaddr *)state->accepted_from,
		    &(socklen_t){ sizeof(state->accepted_from) });
	return true;
}

/* Takes *client, which has come from the real address. */
static struct reply hand_over(struct call *call, int *client, const struct raw_address *real,
			      socklen_t room)
{
	struct b4ns_container *container = call->container;
	const struct listener *listener;
	struct address peer, local = { 0 };
	struct raw_address name = *real;
	bool exchanged;
	int result = 0;

	address_from_sockaddr(&real->any, real->length, &peer);
	exchanged = exchange(call, client, &peer, &local);
	if (!exchanged && call_is_noted(call, RECORD_RELAYED))
		names_of_relayed(container, *client, &peer);
	else if (!exchanged && names_of_accepted(container, *client, &peer, &local))
		names_remember(container, *client, &peer, &local);
	/* A link-local peer keeps its scope. */
	if (!IN6_IS_ADDR_LINKLOCAL(&peer.ip))
		name = address_to_raw(&peer, real->any.sa_family);
	if (!call_is_waiting(call))
		result = -ENOENT;
	else if (call->args[1])
		result = task_write_name(call->task, call->args[1], call->args[2], room, &name);
	if (result == -EFAULT)
		return reply_result(result);
	if (result == 0)
		result = give(call, client);
	if (result == 0)
		return (struct reply){ REPLY_SENT, 0 };

	container->switching->was_out_of_fds = result == -EMFILE;
	listener = listeners_find(container, call->sock.cookie);
	if (listener && *client >= 0) {
		if (!local.port)
			local = publish_arrival(container, listener->inside.address.port,
						ip_family(&peer.ip));
		fcntl(*client, F_SETFD, FD_CLOEXEC);
		fcntl(*client, F_SETFL, O_NONBLOCK);
		if (exchanged)
			queue_add(container->queue,
				  &(struct arrival){ fd_steal(client), peer, local });
		else
			forwarder_queue_again(listener, client, &local, &peer);
	}
	return result == -EMFILE ? reply_result(result) : reply_cancelled();
}

static struct reply try_to_accept(struct call *call, int woken);

static struct reply wait_for_client(struct call *call)
{
	gint64 timeout;

	call->slot->accepting = false;
	if (!call_is_blocking(call))
		return reply_result(-EAGAIN);
	timeout = call->deadline ? 0 : sock_get_timeout(call->sock.fd, SO_RCVTIMEO);
	if (timeout)
		call->deadline = g_get_monotonic_time() + timeout;
	return hold_for_client(call, try_to_accept);
}

static struct reply try_to_accept(struct call *call, int woken)
{
	struct state *state = call->container->state;
	struct raw_address real = { .length = sizeof(state->accepted_from) };
	struct pollfd queue = { .fd = call->sock.fd, .events = POLLIN };
	auto_fd client = -1;
	int room = 0, result;

	if (woken < 0)
		return reply_result(-EAGAIN);
	if (!has_room(call))
		return reply_result(-EMFILE);
	/* The listener may be a blocking one, and that flag is the program's. */
	if (poll(&queue, 1, 0) <= 0)
		return wait_for_client(call);
	result = call->args[1] ? task_read(call->task, call->args[2], &room, sizeof(room)) : 0;
	/* With a bad length the kernel fails the call too, and gives no address. */
	if (result < 0 || room < 0)
		return result == -EFAULT || result == 0 ? reply_result(result ? result : -EINVAL) :
							  reply_continue();
	memset(state->accepted_from, 0, sizeof(state->accepted_from));
	call->slot->accepting = rescue_prepare(call->container->context->rescue);
	client = or_errno(accept4(
		call->sock.fd, (struct sockaddr *)state->accepted_from, &real.length,
		(call->slot->accepting ? 0 : SOCK_CLOEXEC) | (flags_of(call) & SOCK_NONBLOCK)));
	memcpy(&real.storage, state->accepted_from, sizeof(state->accepted_from));
	if (client == -EAGAIN || client == -EINTR)
		return wait_for_client(call);
	if (client < 0)
		return reply_result(client == -EMFILE ? -ENOBUFS : client);
	return hand_over(call, &client, &real, (socklen_t)room);
}

void accept_resume(struct b4ns_container *container, GArray *rescued)
{
	const struct state *state = container->state;
	struct address peer;

	if (address_from_sockaddr((const struct sockaddr *)state->accepted_from,
				  sizeof(state->accepted_from), &peer))
		container->switching->rescued = rescue_take(rescued, &peer);
}

struct search {
	struct task *task;
	struct address peer;
	int number;
};

static bool find_number(int fd, const struct fdinfo *info, void *data)
{
	struct search *search = data;
	auto_fd copy = info->is_socket ? task_take_fd(search->task, fd) : -1;
	struct address peer;

	if (copy >= 0 && sock_get_peer(copy, &peer) && address_equal(&peer, &search->peer))
		search->number = fd;
	return search->number < 0;
}

/* The last supervisor may have accepted for this call, and even have added the descriptor. */
static struct reply accept_again(struct call *call)
{
	const struct state *state = call->container->state;
	auto_fd client = fd_steal(&call->container->switching->rescued);
	struct raw_address real = { .length = sizeof(state->accepted_from) };
	struct search search = { call->task, .number = -1 };
	size_t budget = MAX_SCANNED;
	int room = 0;

	memcpy(&real.storage, state->accepted_from, real.length);
	if (address_from_sockaddr(&real.any, real.length, &search.peer))
		procfs_foreach_fd(call->task->tid, &budget, find_number, &search);
	if (search.number >= 0)
		return reply_result(search.number);
	if (client < 0)
		return try_to_accept(call, 0);
	task_read(call->task, call->args[2], &room, sizeof(room));
	return hand_over(call, &client, &real, (socklen_t)MAX(room, 0));
}

struct reply handle_accept(struct call *call)
{
	const struct record *record;

	if (!(call->container->state->has_listened || call->container->state->has_relayed) ||
	    (flags_of(call) & ~(SOCK_CLOEXEC | SOCK_NONBLOCK)))
		return reply_continue();
	/* The cookie says all that we need, and servers do this all day. */
	call->sock.fd = task_take_fd(call->task, call_fd(call));
	if (call->sock.fd == -EMFILE)
		return reply_result(-ENOBUFS);
	call->sock.cookie = sock_get_u64(call->sock.fd, SO_COOKIE);
	record = records_find(call->container->records, call->sock.cookie);
	if (!record || !(record->flags & (RECORD_SWITCHED | RECORD_RELAYED)) ||
	    (record->flags & RECORD_UDP) || !(call->args[1] || (record->flags & RECORD_QUEUED)))
		return reply_continue();
	return call->slot->accepting ? accept_again(call) : try_to_accept(call, 0);
}
