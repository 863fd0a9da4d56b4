/*
 * The library's side. We receive each trap ourselves, while ptrace tells which socket the thread's
 * call is about. So the traps are the kernel's own, and the verdicts are what the library did.
 */
#include "supervisor.h"

#include <linux/seccomp.h>
#include <sys/ioctl.h>

static void take_verdict(const struct b4ns_event *event, void *data)
{
	struct life *life = ((struct supervisor *)data)->deciding;
	enum b4ns_event_type type = b4ns_event_get_type(event);

	if (!life || (type != B4NS_EVENT_SWITCHED && type != B4NS_EVENT_KEPT))
		return;
	life->switched = type == B4NS_EVENT_SWITCHED;
	life->refused = false;
	life->reason = b4ns_event_get_reason(event);
}

int supervisor_attach(struct supervisor *supervisor, struct b4ns_config *config, pid_t pid)
{
	b4ns_context_set_event_handler(supervisor->context, take_verdict, supervisor);
	return b4ns_container_attach(supervisor->context, config, supervisor->notify_fd, pid,
				     B4NS_ATTACH_MANUAL, &supervisor->follower->container);
}

static void count_refusal(struct life *life, struct b4ns_container *container, uint64_t before)
{
	if (life && b4ns_container_get_counter(container, B4NS_COUNTER_REFUSED) > before) {
		life->switched = false;
		life->refused = true;
	}
}

void supervisor_serve(struct supervisor *supervisor)
{
	struct follower *follower = supervisor->follower;
	uint64_t refused = b4ns_container_get_counter(follower->container, B4NS_COUNTER_REFUSED);
	struct seccomp_notif request = { 0 };
	struct task *task;

	if (ioctl(supervisor->notify_fd, SECCOMP_IOCTL_NOTIF_RECV, &request) < 0)
		return;
	task = follow_find(follower, (pid_t)request.pid);
	if (task && task->call.step) {
		task->call.trapped = true;
		task->call.step->traps++;
		supervisor->deciding = task->call.subject.life;
	} else {
		follower->ledger->other_traps++;
	}
	if (b4ns_container_handle_request(follower->container, supervisor->notify_fd, &request) <=
	    0)
		ioctl(supervisor->notify_fd, SECCOMP_IOCTL_NOTIF_SEND,
		      &(struct seccomp_notif_resp){ .id = request.id,
						    .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE });
	count_refusal(supervisor->deciding, follower->container, refused);
	supervisor->deciding = NULL;
	/* Another thread may use the new socket before this one's call returns. */
	if (task)
		task_follow_switch(task);
}
