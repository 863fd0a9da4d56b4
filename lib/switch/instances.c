/*
 * The epoll instances whose ADDs may not have been trapped. kcmp tells of one number at a time
 * whether it is an instance, so a thread that connects in quick succession has the numbers kept.
 */
#include "switch/instances.h"

#include <linux/kcmp.h>
#include <sys/syscall.h>

#include "fd.h"

enum {
	KEPT_FOR_US = 10 * 1000,
	/* We let the kernel make an instance, and do not hear when it has. */
	MADE_WITHIN_US = G_USEC_PER_SEC / 10,
};

G_STATIC_ASSERT(FIRST_TRAPPED_INSTANCE == 32);

void instances_expect_new(struct b4ns_container *container)
{
	container->instances_settle = g_get_monotonic_time() + MADE_WITHIN_US;
}

static int ask_about(const struct call *call, uint32_t numbers, uint32_t *all, uint32_t *likely)
{
	pid_t self = numbers ? gettid() : 0;

	*all = *likely = 0;
	for (uint32_t number = 0; number < FIRST_TRAPPED_INSTANCE; number++) {
		struct kcmp_epoll_slot slot = { .efd = number, .tfd = (uint32_t)call_fd(call) };
		int result;

		if (!(numbers & 1U << number))
			continue;
		result = or_errno(syscall(SYS_kcmp, self, call->task->tid, KCMP_EPOLL_TFD,
					  call->sock.fd, &slot));
		if (result >= 0)
			*likely |= 1U << number;
		if (result >= 0 || result == -ENOENT)
			*all |= 1U << number;
		else if (result != -EBADF && result != -EINVAL)
			return result;
	}
	return 0;
}

int instances_find(struct call *call, uint32_t *all, uint32_t *likely)
{
	struct task *task = call->task;
	gint64 now = g_get_monotonic_time();
	int result;

	if (now - task->instances_found < KEPT_FOR_US &&
	    task->instances_found > call->container->instances_settle &&
	    ask_about(call, task->instances, all, likely) == 0 && *all == task->instances)
		return 0;
	result = ask_about(call, UINT32_MAX, all, likely);
	task->instances = *all;
	task->instances_found = result == 0 ? now : 0;
	return result;
}
