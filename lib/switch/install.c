/*
 * Puts a socket under the program's descriptor, with all that belongs to the file: its flags, its
 * owner, its epoll registrations and its duplicates.
 *
 * Searching for duplicates is slow, and there are hardly ever any. So the old socket is watched as
 * we let go of it, and only if it survives do we search. A copy in another process is out of our
 * reach; then the old socket is fetched back from there, and stays. No handshake has been
 * finished at that point, so nobody can tell.
 */
#include "switch/install.h"

#include <sys/epoll.h>
#include <sys/stat.h>

#include "sockets/records.h"
#include "sockets/search.h"
#include "switch/registration.h"
#include "switch/switching.h"
#include "sys/fd.h"
#include "sys/kernel.h"

static bool note_own_copy(G_GNUC_UNUSED pid_t pid, int fd, uint64_t inode, void *data)
{
	struct copies *copies = data;

	if (inode == copies->inode)
		g_array_append_val(copies->own, fd);
	return true;
}

static bool note_other_copy(pid_t pid, int fd, uint64_t inode, void *data)
{
	struct copies *copies = data;

	if (inode != copies->inode)
		return true;
	copies->other_pid = pid;
	copies->other_fd = fd;
	return false;
}

static struct copies *begin_search(struct call *call, uint64_t old_cookie, uint64_t inode)
{
	struct copies *copies = &call->task->copies;

	g_clear_pointer(&copies->registrations, g_array_unref);
	*copies = (struct copies){ call->sock.cookie, old_cookie, inode,
				   g_array_set_size(copies->own, 0) };
	return copies;
}

static void find_copies(struct call *call, uint64_t old_cookie, uint64_t inode, bool others_too)
{
	struct copies *copies = begin_search(call, old_cookie, inode);
	pid_t thread = call->task->tid;
	size_t budget = MAX_SCANNED;

	copies->complete = sockets_foreach_of(thread, &budget, note_own_copy, copies) >= 0 &&
			   (!others_too || sockets_foreach(call->container, thread, &budget,
							   note_other_copy, copies) >= 0);
	task_charge(call->task, MAX_SCANNED - budget, 0);
}

/* A signal goes out with the rights of whoever set the owner, and names a descriptor by number. */
static bool copy_owner(int from, int to, int flags)
{
	struct f_owner_ex owner = { 0 };
	struct stat status;

	if (fcntl(from, F_GETSIG) != 0 || fcntl(from, F_GETOWN_EX, &owner) < 0)
		return false;
	if (!owner.pid && !(flags & O_ASYNC))
		return true;
	return fstat(from, &status) == 0 && status.st_uid == geteuid() &&
	       fcntl(to, F_SETOWN_EX, &owner) == 0;
}

static int put(struct call *call, int fd, int number, const struct fdinfo *info)
{
	int result =
		channel_install(call->channel, call->slot, fd, number, info->flags & O_CLOEXEC);

	call->installed = true;
	return result < 0 && result != -ENOENT ? B4NS_REASON_RESOURCES : result;
}

/* Gives the new socket the old one's file state, and the caller's descriptor. */
static int swap(struct call *call, int fresh, const struct fdinfo *info,
		const GArray *registrations)
{
	bool going_back =
		call->sock.side == SIDE_HOST; /* then there is no other way to fall back on */
	int flags = info->flags & ~(O_CLOEXEC | O_ACCMODE), result;

	if (!going_back && call->container->state->stays_slow)
		return B4NS_REASON_NO_ACCESS;
	/* A socket that is connecting already may have missed the signal for that. */
	if (!going_back && (flags & O_ASYNC) && (flags & O_NONBLOCK) && sock_is_tcp(&call->sock) &&
	    !sock_is_dissolved(fresh) && sock_get_state(fresh) != TCP_LISTEN)
		return B4NS_REASON_OPTION;
	if (!copy_owner(call->sock.fd, fresh, flags) && !going_back)
		return B4NS_REASON_OPTION;
	if (flags != O_NONBLOCK)
		fcntl(fresh, F_SETFL, flags);
	if ((!registrations ||
	     registrations_apply(call, registrations, EPOLL_CTL_ADD, fresh) < 0) &&
	    !going_back)
		return B4NS_REASON_EPOLL;

	call->container->state->has_switched = true;
	call->flags = flags;

	result = put(call, fresh, call_fd(call), info);
	if (result != 0)
		return result;
	records_remove(call->container->records, call->sock.cookie);
	/*
	 * They would end with the old socket, but a listing or a helper of another thread may have
	 * that open for a while. Until then the program would be told of a hang-up.
	 */
	if (registrations)
		registrations_apply(call, registrations, EPOLL_CTL_DEL, call->sock.fd);
	return 0;
}

/* Lets go of the old socket and takes the new; returns whether someone else still has the old. */
static bool exchange(struct call *call, int *fresh, uint64_t fresh_cookie)
{
	int survivors = call->container->switching->survivors;
	uint64_t cookie = call->sock.cookie;
	/* A socket without a connection is always writable, so it reports once if it exists at all.
	 */
	struct epoll_event event = { EPOLLOUT | EPOLLONESHOT, { .u64 = cookie } };
	bool watched = epoll_ctl(survivors, EPOLL_CTL_ADD, call->sock.fd, &event) == 0 ||
		       epoll_ctl(survivors, EPOLL_CTL_MOD, call->sock.fd, &event) == 0;

	if (fresh_cookie)
		sock_replace(&call->sock, fd_steal(fresh), fresh_cookie);
	else
		sock_adopt(&call->sock, call->container, fd_steal(fresh));
	return !watched || (epoll_wait(survivors, &event, 1, 0) == 1 && event.data.u64 == cookie);
}

static int put_back(struct call *call, const struct copies *copies)
{
	auto_fd old = process_take_fd(copies->other_pid, copies->other_fd);
	struct fdinfo info;
	int result;

	/*
	 * The other process may have let go. And only the cookie is sure to be the old socket's: a
	 * racing thread can have shown us the inode of a host socket, for us to connect as if
	 * inside.
	 */
	if (old < 0 || sock_get_u64(old, SO_COOKIE) != copies->old_cookie ||
	    task_read_fdinfo(call->task, call_fd(call), &info) < 0)
		return 0;
	if (copies->registrations)
		registrations_apply(call, copies->registrations, EPOLL_CTL_ADD, old);
	result = put(call, old, call_fd(call), &info);
	if (result != 0)
		return MIN(result, 0);
	/* Or our close would finish the handshake. */
	if (sock_is_tcp(&call->sock))
		sock_disconnect(call->sock.fd);
	records_remove(call->container->records, call->sock.cookie);
	sock_adopt(&call->sock, call->container, fd_steal(&old));
	return B4NS_REASON_SHARED;
}

int install_copies(struct call *call)
{
	struct copies *copies = &call->task->copies;
	int result = 0;

	/* If the socket is still the old one, the search was made ahead of a swap. */
	if (copies->cookie != call->sock.cookie || copies->cookie == copies->old_cookie)
		return 0;
	if (copies->other_pid)
		result = put_back(call, copies);
	while (result == 0 && copies->own->len) {
		int number = g_array_index(copies->own, int, copies->own->len - 1);
		struct fdinfo info;

		if (task_read_fdinfo(call->task, number, &info) == 0 && info.inode == copies->inode)
			result = MIN(put(call, call->sock.fd, number, &info), 0);
		if (result == 0)
			g_array_set_size(copies->own, copies->own->len - 1);
	}
	/* After a signal the search is kept, or a fast timer would never let us finish. */
	if (result >= 0)
		copies->cookie = 0;
	return result;
}

/* If that cannot be done, the old socket is fetched back from one of them. */
static void register_duplicates(struct call *call)
{
	struct copies *copies = &call->task->copies;
	g_autoptr(GArray) registrations = NULL;

	if (copies->other_pid || !copies->own->len)
		return;
	registrations = registrations_find(call, copies->inode, true);
	if (registrations &&
	    registrations_apply(call, registrations, EPOLL_CTL_ADD, call->sock.fd) == 0)
		return;
	copies->other_pid = procfs_read_tgid(call->task->tid, false);
	copies->other_fd = g_array_index(copies->own, int, 0);
}

/*
 * A search of a large table would stall the program. But dup mostly gives a number close by, and
 * one copy is enough to put the old socket back. Returns 0 if the search must be made after all.
 */
static int give_up(struct call *call, uint64_t old_cookie, uint64_t inode, GArray *registrations)
{
	enum { LARGE_TABLE = 8192, NEARBY = 8 };
	struct thread_status status = procfs_read_status(call->task->tid);
	struct copies *copies;
	struct fdinfo info;
	int number = call_fd(call) - NEARBY, result;

	if (!call->may_stay || status.table_size < LARGE_TABLE)
		return 0;
	while (task_read_fdinfo(call->task, number, &info) < 0 || info.inode != inode)
		if (++number > call_fd(call) + NEARBY)
			return 0;
	copies = begin_search(call, old_cookie, inode);
	copies->other_pid = status.process;
	copies->other_fd = number;
	copies->registrations = registrations ? g_array_ref(registrations) : NULL;
	task_charge(call->task, status.table_size, 0);
	result = install_copies(call);
	return result > 0 ? B4NS_REASON_COSTLY : result;
}

bool install_is_unshared(struct call *call)
{
	const struct copies *copies = &call->task->copies;
	struct fdinfo info;

	if (task_read_fdinfo(call->task, call_fd(call), &info) < 0)
		return false;
	find_copies(call, call->sock.cookie, info.inode, true);
	return copies->complete && !copies->other_pid;
}

int install_socket(struct call *call, int *fresh, uint64_t cookie)
{
	bool going_back = call->sock.side == SIDE_HOST, registered;
	uint64_t old_cookie = call->sock.cookie;
	g_autoptr(GArray) registrations = NULL;
	struct fdinfo info;
	int result;

	if (task_read_fdinfo(call->task, call_fd(call), &info) < 0)
		return B4NS_REASON_NO_ACCESS;
	registrations = registrations_find(call, info.inode, false);
	registered = registrations && registrations->len;
	result = swap(call, *fresh, &info, registrations);
	if (result != 0)
		return result;
	if (exchange(call, fresh, cookie)) {
		result = give_up(call, old_cookie, info.inode, registrations);
		if (result != 0)
			return result;
		find_copies(call, old_cookie, info.inode, !going_back);
		if (call->duplicates_unseen)
			register_duplicates(call);
		call->task->copies.registrations = g_steal_pointer(&registrations);
	}
	if (going_back && registered)
		call_note(call, RECORD_SEARCH);
	return install_copies(call);
}

/* We keep the old socket, so watching it tells nothing. This is rare enough to search. */
int install_beside(struct call *call, int *fresh, int *old)
{
	struct copies *copies = &call->task->copies;
	g_autoptr(GArray) registrations = NULL;
	struct fdinfo info;
	int result;

	if (task_read_fdinfo(call->task, call_fd(call), &info) < 0)
		return B4NS_REASON_NO_ACCESS;
	if (copies->cookie != call->sock.cookie || copies->old_cookie != call->sock.cookie)
		find_copies(call, call->sock.cookie, info.inode, call->sock.side != SIDE_HOST);
	if (copies->other_pid || !copies->complete)
		return copies->other_pid ? B4NS_REASON_SHARED : B4NS_REASON_RESOURCES;
	registrations = registrations_find(call, info.inode, copies->own->len > 1);
	result = swap(call, *fresh, &info, registrations);
	if (result != 0)
		return result;
	*old = fd_steal(&call->sock.fd);
	sock_adopt(&call->sock, call->container, fd_steal(fresh));
	copies->cookie = call->sock.cookie;
	return 0;
}
