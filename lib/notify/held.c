/*
 * Calls that wait: for a handshake, for a connection to accept, or for a credential helper.
 *
 * The kernel does not tell us of a signal to the caller, so we look now and then, less often as the
 * wait goes on. Under an older filter a signal has cancelled the call. Under WAIT_KILLABLE_RECV the
 * thread goes on waiting, and we interrupt the call as the kernel would have.
 *
 * A server may have a thousand threads in accept. They stand in a line, of which only the first
 * watches the listener, and looking at one that has not stirred takes a single cheap call.
 */
#include "notify/held.h"

#include <string.h>

#include "network/network.h"
#include "notify/landlock.h"
#include "sys/credentials.h"
#include "sys/fd.h"
#include "sys/kernel.h"

enum { FIRST_LOOK_US = 5 * 1000, SLOWEST_LOOK_US = 100 * 1000, LOOK_FRACTION = 8 };
enum { LOOK_US_PER_ACCEPTOR = 500, MAX_ACCEPTORS = MAX_HELD - 2 * MAX_HELPERS };

/* The accepts that wait on one listener, oldest first. */
struct line {
	uint64_t cookie; /* first, as the key */
	GQueue calls;
};

/* How long a process had run, when we looked. */
struct cpu_time {
	pid_t process;
	gint64 nanoseconds, when;
};

struct held {
	struct call call;
	resume_fn resume;
	struct helper *helper;
	bool for_handshake;
	int other; /* what is waited on, if that is not the socket */
	struct watch *watch;
	struct timer *timer;
	gint64 since;
	bool saw_shared_signal;

	struct line *line; /* for an accept */
	GList link;
	struct cpu_time cpu_time;
};

struct held_calls {
	GHashTable *by_tid;
	GHashTable *lines; /* a set */
	unsigned int helpers;
	struct cpu_time last_read; /* which serves all threads of that process for a moment */
};

struct held_calls *held_new(void)
{
	struct held_calls *calls = g_new0(struct held_calls, 1);

	calls->by_tid = g_hash_table_new(NULL, NULL);
	calls->lines = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
	return calls;
}

static void *key_of(const struct slot *slot)
{
	return GUINT_TO_POINTER(slot->request.pid);
}

static void on_ready(void *data, uint32_t events);

static void leave_line(struct held_calls *calls, struct held *held)
{
	struct held *first;

	g_queue_unlink(&held->line->calls, &held->link);
	first = g_queue_peek_head(&held->line->calls);
	if (!first)
		g_hash_table_remove(calls->lines, held->line);
	else if (!first->watch)
		first->watch = watch_new(first->call.container->loop, WATCH_EVENTS,
					 first->call.sock.fd, EPOLLIN, on_ready, first);
}

/* Frees held and leaves its call in *call. Returns the helper's result, or else result. */
static int release(struct held_calls *calls, struct held *held, struct call *call, int result)
{
	*call = held->call;
	call->flags = -1;
	g_hash_table_remove(calls->by_tid, key_of(call->slot));
	watch_free(held->watch);
	if (held->line)
		leave_line(calls, held);
	fd_clear(&held->other);
	timer_cancel(&held->timer);
	if (held->helper) {
		result = helper_stop(held->helper);
		call->acted = result != -ECANCELED;
		calls->helpers--;
	}
	g_free(held);
	return result;
}

/* A signal's result counts unless the helper has finished after all. */
static void wake(struct held *held, int result, int interruption)
{
	struct b4ns_container *container = held->call.container;
	resume_fn resume = held->resume;
	bool helped = held->helper;
	struct call call;

	result = release(container->held, held, &call, result);
	call.task = tasks_get(container->channels->tasks, (pid_t)call.slot->request.pid);
	if (helped ? result == -ECANCELED : interruption)
		call_finish(&call, reply_result(interruption ? interruption : -EINTR));
	else if (resume && call_is_waiting(&call))
		call_finish(&call, resume(&call, result));
	else
		call_finish(&call, reply_result(call.acted ? result : -EINTR));
}

static void on_ready(void *data, G_GNUC_UNUSED uint32_t events)
{
	struct held *held = data;

	if (held->line)
		held_wake_acceptor(held->call.container, held->line->cookie);
	else if (!held->for_handshake || !sock_is_connecting(held->call.sock.fd))
		wake(held, 0, 0);
}

/* What the kernel's own call would not be waiting in, no signal may end. */
static bool is_interruptible(struct held *held)
{
	struct call *call = &held->call;

	/* A connect that waits for a probe has not begun, and a program would think that it had. */
	if (call->kind == CALL_BIND || call->kind == CALL_LISTEN || call->kind == CALL_SETSOCKOPT ||
	    held->other >= 0)
		return false;
	call->flags = -1;
	return call_is_blocking(call) &&
	       (!held->helper || procfs_read_status(helper_get_pid(held->helper)).state == 'S');
}

/*
 * ERESTARTSYS is only for a thread that has been chosen to take a signal: any other would see that
 * number. A signal turns the thread's interruptible sleep into a killable one, which shows. So does
 * installing a descriptor, and then we go by the pending signals. One for the process goes to its
 * leader, if that does not block it. If it stays pending, it is for some other thread that we hold.
 * A signal that stops the process leaves nothing pending, and shows in the leader's state.
 */
static int find_interruption(struct held *held)
{
	const struct call *call = &held->call;
	struct thread_status status = procfs_read_status((pid_t)call->slot->request.pid);
	bool again = held->saw_shared_signal && status.has_shared_signal;
	bool is_leader = status.process == (pid_t)call->slot->request.pid;
	bool sure = status.state == 'D';

	if (call->installed || call->resumed)
		sure = status.has_own_signal || (again && is_leader) ||
		       (sure && !is_leader && procfs_read_status(status.process).state == 'T');
	held->cpu_time.process = status.process;
	held->saw_shared_signal = status.has_shared_signal;
	if (!(sure || (again && status.state == 'D')) || !is_interruptible(held))
		return 0;
	return sure && !call->deadline ? -ERESTARTSYS : -EINTR;
}

static struct cpu_time read_cpu_time(pid_t process)
{
	struct timespec time;
	clockid_t clock;

	if (clock_getcpuclockid(process, &clock) != 0 || clock_gettime(clock, &time) < 0)
		return (struct cpu_time){ process };
	return (struct cpu_time){ process, (gint64)time.tv_sec * 1000000000 + time.tv_nsec,
				  g_get_monotonic_time() };
}

/*
 * A signal wakes the thread for an instant, so its process's CPU clock moves. Reading that clock
 * takes longer the more threads there are, so a reading from after not_before is used again.
 */
static bool may_have_run(struct held *held, gint64 not_before)
{
	struct cpu_time *last_read = &held->call.container->held->last_read;
	struct cpu_time before = held->cpu_time;

	if (!held->line || !before.process || held->call.installed)
		return true;
	if (last_read->process != before.process || last_read->when < not_before)
		*last_read = read_cpu_time(before.process);
	held->cpu_time = *last_read;
	return !before.when || !last_read->when || before.nanoseconds != last_read->nanoseconds ||
	       held->saw_shared_signal;
}

/* Ends the call if its time is up, its thread has gone or it has a signal. Returns whether it did.
 */
static bool end_if_over(struct held *held, gint64 now, gint64 not_before)
{
	bool is_over = held->call.deadline && held->call.deadline <= now;
	int interruption = 0;

	if (!is_over && may_have_run(held, not_before)) {
		is_over = !call_is_waiting(&held->call);
		interruption = is_over ? 0 : find_interruption(held);
	}
	if (is_over || interruption)
		wake(held, -ETIME, interruption);
	return is_over || interruption;
}

static void look(void *data);

/* The slowest looks fall on the same instants, so that one wake-up serves them all. */
static void look_later(struct held *held)
{
	gint64 now = g_get_monotonic_time(), deadline = held->call.deadline;
	gint64 crowd = held->line ? (gint64)held->line->calls.length * LOOK_US_PER_ACCEPTOR : 0;
	gint64 pause =
		held->saw_shared_signal ? 0 : MAX((now - held->since) / LOOK_FRACTION, crowd);
	gint64 next = pause < SLOWEST_LOOK_US ? now + MAX(pause, FIRST_LOOK_US) :
						(now / SLOWEST_LOOK_US + 1) * SLOWEST_LOOK_US;

	timer_start(held->call.container->loop, &held->timer, deadline ? MIN(deadline, next) : next,
		    look, held);
}

static void look(void *data)
{
	gint64 now = g_get_monotonic_time();

	if (!end_if_over(data, now, now - FIRST_LOOK_US / 2))
		look_later(data);
}

bool held_has_acceptor(const struct b4ns_container *container, uint64_t listener)
{
	return g_hash_table_contains(container->held->lines, &listener);
}

bool held_wake_acceptor(struct b4ns_container *container, uint64_t listener)
{
	gint64 now = g_get_monotonic_time();
	const struct line *line;

	while ((line = g_hash_table_lookup(container->held->lines, &listener))) {
		struct held *first = line->calls.head->data;

		if (!end_if_over(first, now, now)) {
			wake(first, 0, 0);
			return true;
		}
	}
	return false;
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

/* Takes the model's helper and descriptor. */
static struct reply hold(struct call *call, struct held model, int fd, uint32_t events)
{
	struct b4ns_container *container = call->container;
	g_autofree struct held *held = g_memdup2(&model, sizeof(model));
	bool is_behind = held->line && held->line->calls.head;

	errno = E2BIG;
	if (!is_behind && g_hash_table_size(container->held->by_tid) < MAX_HELD)
		held->watch = watch_new(container->loop, WATCH_EVENTS, fd, events, on_ready, held);
	if (!is_behind && !held->watch) {
		int error = errno;

		if (held->helper)
			helper_stop(held->helper);
		fd_clear(&held->other);
		return refuse(call, error);
	}
	call_reblock(call);
	held->call = *call;
	held->since = g_get_monotonic_time();
	container->held->helpers += held->helper != NULL;
	held->link.data = held;
	if (held->line)
		g_queue_push_tail_link(&held->line->calls, &held->link);
	look_later(held);
	g_hash_table_insert(container->held->by_tid, key_of(call->slot), g_steal_pointer(&held));
	return (struct reply){ REPLY_LATER, 0 };
}

struct reply hold_for_client(struct call *call, resume_fn resume)
{
	struct held_calls *calls = call->container->held;
	struct line *line = g_hash_table_lookup(calls->lines, &call->sock.cookie);
	struct reply reply;

	if (g_hash_table_size(calls->by_tid) >= MAX_ACCEPTORS)
		return reply_continue();
	if (!line) {
		line = g_memdup2(&(struct line){ call->sock.cookie }, sizeof(*line));
		g_hash_table_add(calls->lines, line);
	}
	/* The guess is right for a process of one thread, and saves it a reading of its status. */
	reply = hold(call,
		     (struct held){ .resume = resume,
				    .other = -1,
				    .line = line,
				    .cpu_time.process = (pid_t)call->slot->request.pid },
		     call->sock.fd, EPOLLIN);
	if (!line->calls.head)
		g_hash_table_remove(calls->lines, line);
	return reply;
}

/* After an early shutdown, or with a queued error, a socket is ready all through its handshake. */
struct reply hold_for_handshake(struct call *call, resume_fn resume)
{
	return hold(call, (struct held){ .resume = resume, .for_handshake = true, .other = -1 },
		    call->sock.fd, EPOLLOUT | EPOLLET);
}

struct reply hold_until_ready(struct call *call, int other, uint32_t events, resume_fn resume)
{
	if (other < 0)
		return refuse(call, -other);
	return hold(call, (struct held){ .resume = resume, .other = other }, other, events);
}

struct job {
	const GArray *rulesets;
	helper_fn work;
	void *data;
};

static int work_confined(void *data)
{
	const struct job *job = data;

	return landlock_enforce(job->rulesets) ? job->work(job->data) : -EACCES;
}

struct reply hold_for_helper(struct call *call, const GArray *also, helper_fn work, void *data,
			     resume_fn resume)
{
	struct b4ns_container *container = call->container;
	g_autoptr(GArray) rulesets = landlock_find_rulesets(container->landlock, call->task->tid);
	g_autoptr(GArray) keep = g_array_copy(rulesets);
	g_auto(credentials_t) credentials;
	struct helper *helper;
	int result = credentials_open(&credentials, call->task->tid,
				      network_open_owner(container->network));

	if (container->held->helpers >= MAX_HELPERS ||
	    g_hash_table_size(container->held->by_tid) >= MAX_HELD)
		result = -E2BIG;
	/* Only if the thread still waits are these its own, and not those of an heir to its id. */
	if (result < 0 || !call_is_waiting(call))
		return refuse(call, -result);
	credentials.label_is_optional = call->sock.side != SIDE_OTHER;
	g_array_append_val(keep, call->sock.fd);
	if (also)
		g_array_append_vals(keep, also->data, also->len);
	helper = credentials_start_helper(&credentials, keep, work_confined,
					  &(struct job){ rulesets, work, data });
	if (!helper)
		return refuse(call, errno);
	return hold(call, (struct held){ .resume = resume, .helper = helper, .other = -1 },
		    helper_get_fd(helper), EPOLLIN);
}

bool held_meet(struct channel *channel, struct slot *slot)
{
	struct b4ns_container *container = channel->container;
	struct held *held = g_hash_table_lookup(container->held->by_tid, key_of(slot));
	struct call *call = held ? &held->call : NULL;
	g_auto(sock_t) now = SOCK_INIT;

	if (!held)
		return false;
	/* A restart leaves the helper at its work, or a fast timer would never let it finish. */
	if (held->helper && call->channel == channel &&
	    memcmp(&call->slot->request.data, &slot->request.data, sizeof(slot->request.data)) ==
		    0 &&
	    sock_adopt(&now, container,
		       task_take_fd(tasks_get(container->channels->tasks, (pid_t)slot->request.pid),
				    call_fd(call))) == 0 &&
	    now.cookie == call->sock.cookie) {
		channels_release_slot(container->channels, call->slot);
		call->slot = slot;
		return true;
	}
	wake(held, -ETIME, 0);
	return false;
}

static struct slot *drop(struct held_calls *calls, struct held *held)
{
	struct call call;

	release(calls, held, &call, 0);
	sock_clear(&call.sock);
	return call.slot;
}

void held_drop_cancelled(struct b4ns_container *container)
{
	g_autoptr(GList) all = g_hash_table_get_values(container->held->by_tid);

	for (const GList *item = all; item; item = item->next) {
		struct held *held = item->data;

		if (held->line && !call_is_waiting(&held->call))
			channels_release_slot(container->channels, drop(container->held, held));
	}
}

void held_drop_channel(const struct channel *channel)
{
	struct b4ns_container *container = channel->container;
	g_autoptr(GList) all = g_hash_table_get_values(container->held->by_tid);

	for (const GList *item = all; item; item = item->next)
		if (((struct held *)item->data)->call.channel == channel)
			channels_release_slot(container->channels,
					      drop(container->held, item->data));
}

void held_free(struct held_calls *calls)
{
	g_autoptr(GList) all = g_hash_table_get_values(calls->by_tid);

	for (const GList *item = all; item; item = item->next)
		drop(calls, item->data);
	g_hash_table_unref(calls->by_tid);
	g_hash_table_unref(calls->lines);
	g_free(calls);
}
