/*
 * The epoll instances whose ADDs may not have been trapped. kcmp tells of one number at a time
 * whether it is an instance, so a thread that connects in quick succession has the numbers kept.
 */
#include "switch/instances.h"

#include <linux/kcmp.h>
#include <string.h>
#include <sys/syscall.h>

#include "switch/switching.h"
#include "sys/fd.h"

enum {
	KEPT_FOR_US = G_USEC_PER_SEC, /* one can also arrive over a UNIX socket */
	GLANCE_SIZE = 8192,
	/* We let the kernel make an instance, and do not hear when it has. */
	MADE_WITHIN_US = G_USEC_PER_SEC / 10,
};

G_STATIC_ASSERT(FIRST_TRAPPED_INSTANCE == 32);

void instances_expect_new(struct call *call)
{
	struct b4ns_container *container = call->container;
	gint64 now = g_get_monotonic_time();
	bool alone = now > container->switching->instances_settle ||
		     container->switching->instances_maker == call->task->tid;

	container->switching->instances_maker = alone ? call->task->tid : 0;
	container->switching->instances_settle = now + MADE_WITHIN_US;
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

static bool are_kept(const struct call *call)
{
	struct b4ns_container *container = call->container;
	const struct task *task = call->task;
	gint64 now = g_get_monotonic_time();

	/* That it is back shows that it has finished. */
	if (container->switching->instances_maker == task->tid)
		container->switching->instances_settle =
			MIN(container->switching->instances_settle, now - 1);
	return now - task->instances_found < KEPT_FOR_US &&
	       task->instances_found > container->switching->instances_settle;
}

static int ask_about_all(struct call *call, uint32_t *likely)
{
	struct task *task = call->task;
	gint64 now = g_get_monotonic_time();
	int result = ask_about(call, UINT32_MAX, &task->instances, likely);

	task->instances_found = result == 0 ? now : 0;
	return result;
}

int instances_with_number(struct call *call, uint32_t *found)
{
	uint32_t all;

	if (are_kept(call) && ask_about(call, call->task->instances, &all, found) == 0 &&
	    all == call->task->instances)
		return 0;
	return ask_about_all(call, found);
}

/* Returns whether the text can have the entry, or a negative errno if that is no instance. */
static int glance(struct call *call, int number, const char *needle, guint *entries)
{
	char text[GLANCE_SIZE];
	ssize_t length =
		task_read_fdinfo_text(call->task, FDINFO_INSTANCE, number, text, sizeof(text));
	struct fdinfo info;

	if (length < 0 || !procfs_parse_fdinfo(text, &info) ||
	    info.mount != call->container->context->epoll_mount)
		return -EINVAL;
	/* Other kinds of file on that mount have lines of their own. */
	if (!info.is_epoll)
		return strchr(procfs_field(text, "ino"), '\n') == text + length - 1 ? false :
										      -EINVAL;
	for (const char *line = text; (line = strstr(line + 1, "tfd:"));)
		++*entries;
	return (size_t)length == sizeof(text) - 1 || strstr(text, needle);
}

static int glance_at_each(struct call *call, const char *needle, uint32_t *found, guint *entries)
{
	*found = *entries = 0;
	for (int number = 0; number < FIRST_TRAPPED_INSTANCE; number++) {
		int result = call->task->instances & 1U << number ?
				     glance(call, number, needle, entries) :
				     false;

		if (result < 0)
			return result;
		*found |= (uint32_t)result << number;
	}
	return 0;
}

int instances_with_inode(struct call *call, uint64_t inode, uint32_t *found, guint *entries)
{
	char needle[sizeof("ino:ffffffffffffffff ")];
	int result;

	g_snprintf(needle, sizeof(needle), "ino:%" G_GINT64_MODIFIER "x ", inode);
	if (are_kept(call) && glance_at_each(call, needle, found, entries) == 0)
		return 0;
	result = ask_about_all(call, found);
	return result < 0 ? result : glance_at_each(call, needle, found, entries);
}
