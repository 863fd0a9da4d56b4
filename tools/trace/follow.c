/*
 * Stops at every system call with ptrace, and passes signals and job control through. We also
 * receive each trap ourselves, while ptrace tells which socket the thread's call is about. So the
 * traps are the kernel's own, and the verdicts are what the library did.
 *
 * A seccomp filter with RET_TRACE would spare the calls that are of no interest, but it loses to
 * USER_NOTIF, and so would hide just the calls that the library traps.
 */
#include "follow.h"

#include <errno.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#include "calls.h"

enum {
	SYSCALL_STOP = SIGTRAP | 0x80,
	OPTIONS = PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACECLONE | PTRACE_O_TRACEFORK |
		  PTRACE_O_TRACEVFORK | PTRACE_O_TRACEEXEC | PTRACE_O_TRACEEXIT | PTRACE_O_EXITKILL,
};

int follow_begin(struct follower *follower, pid_t pid)
{
	follower->tasks = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)task_free);
	return ptrace(PTRACE_SEIZE, pid, 0L, (long)OPTIONS) < 0 ? -errno : 0;
}

static struct task *find_task(const struct follower *follower, pid_t tid)
{
	return g_hash_table_lookup(follower->tasks, GINT_TO_POINTER(tid));
}

/* A new thread's first stop may come before its parent tells of it, so that is where we meet it. */
static struct task *meet(struct follower *follower, pid_t tid)
{
	struct task *task = find_task(follower, tid);

	if (task)
		return task;
	task = task_new(follower->ledger, tid);
	g_hash_table_insert(follower->tasks, GINT_TO_POINTER(tid), task);
	if (task->pid == tid)
		calls_fork(task);
	return task;
}

static void see_syscall(const struct follower *follower, struct task *task)
{
	struct __ptrace_syscall_info info = { 0 };
	uint64_t args[6];

	if (ptrace(PTRACE_GET_SYSCALL_INFO, task->tid, sizeof(info), &info) < 0)
		return;
	if (info.op == PTRACE_SYSCALL_INFO_ENTRY) {
		memcpy(args, info.entry.args, sizeof(args));
		calls_enter(task, info.arch, (int)info.entry.nr, args);
	} else if (info.op == PTRACE_SYSCALL_INFO_EXIT) {
		calls_leave(task, info.exit.rval, follower->container);
	}
}

/* A thread that calls exec comes back with its leader's id. */
static void see_exec(struct follower *follower, struct task *leader)
{
	unsigned long former = 0;
	struct task *caller;

	follower->began = true;
	ptrace(PTRACE_GETEVENTMSG, leader->tid, 0L, &former);
	caller = find_task(follower, (pid_t)former);
	if (!caller || caller == leader)
		return;
	task_clear_call(leader);
	leader->exiting = false;
	leader->call = caller->call;
	caller->call = (struct call){ 0 };
	g_hash_table_remove(follower->tasks, GINT_TO_POINTER(caller->tid));
}

static gboolean is_live_sibling(G_GNUC_UNUSED void *tid, void *other, void *task)
{
	const struct task *candidate = other;

	return candidate->pid == ((struct task *)task)->pid && !candidate->exiting;
}

/* The descriptors go with the last thread, which need not be the leader. */
static void see_exit(const struct follower *follower, struct task *task)
{
	task->exiting = true;
	if (!g_hash_table_find(follower->tasks, is_live_sibling, task))
		calls_exit(task);
}

void follow_step(struct follower *follower, pid_t tid, int status)
{
	int signal = WSTOPSIG(status), event = status >> 16;
	struct task *task;

	if (!WIFSTOPPED(status)) {
		g_hash_table_remove(follower->tasks, GINT_TO_POINTER(tid));
		return;
	}
	task = meet(follower, tid);
	if (event == PTRACE_EVENT_STOP && signal != SIGTRAP) {
		ptrace(PTRACE_LISTEN, tid, 0L, 0L); /* stopped by job control, until SIGCONT */
		return;
	}
	if (signal == SYSCALL_STOP)
		see_syscall(follower, task);
	else if (event == PTRACE_EVENT_EXEC)
		see_exec(follower, task);
	else if (event == PTRACE_EVENT_EXIT)
		see_exit(follower, task);
	ptrace(PTRACE_SYSCALL, tid, 0L, event || signal == SYSCALL_STOP ? 0L : (long)signal);
}

static void take_verdict(const struct b4ns_event *event, void *data)
{
	struct life *life = ((struct follower *)data)->deciding;
	enum b4ns_event_type type = b4ns_event_get_type(event);

	if (!life || (type != B4NS_EVENT_SWITCHED && type != B4NS_EVENT_KEPT))
		return;
	life->switched = type == B4NS_EVENT_SWITCHED;
	life->refused = false;
	life->reason = b4ns_event_get_reason(event);
}

int follow_attach(struct follower *follower, struct b4ns_config *config, pid_t pid)
{
	b4ns_context_set_event_handler(follower->context, take_verdict, follower);
	return b4ns_container_attach(follower->context, config, follower->notify_fd, pid,
				     B4NS_ATTACH_MANUAL, &follower->container);
}

static void count_refusal(struct life *life, struct b4ns_container *container, uint64_t before)
{
	if (life && b4ns_container_get_counter(container, B4NS_COUNTER_REFUSED) > before) {
		life->switched = false;
		life->refused = true;
	}
}

void follow_trap(struct follower *follower)
{
	uint64_t refused = b4ns_container_get_counter(follower->container, B4NS_COUNTER_REFUSED);
	struct seccomp_notif request = { 0 };
	struct task *task;

	if (ioctl(follower->notify_fd, SECCOMP_IOCTL_NOTIF_RECV, &request) < 0)
		return;
	task = find_task(follower, (pid_t)request.pid);
	if (task && task->call.step) {
		task->call.trapped = true;
		task->call.step->traps++;
		follower->deciding = task->call.subject.life;
	} else {
		follower->ledger->other_traps++;
	}
	if (b4ns_container_handle_request(follower->container, follower->notify_fd, &request) <= 0)
		ioctl(follower->notify_fd, SECCOMP_IOCTL_NOTIF_SEND,
		      &(struct seccomp_notif_resp){ .id = request.id,
						    .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE });
	count_refusal(follower->deciding, follower->container, refused);
	follower->deciding = NULL;
	/* Another thread may use the new socket before this one's call returns. */
	if (task)
		task_follow_switch(task);
}
