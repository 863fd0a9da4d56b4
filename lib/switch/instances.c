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
	USUAL_LINE_SIZE = 80,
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

static void visit_lines_with(const char *text, const char *needle, int number,
			     const struct glance *glance)
{
	for (const char *found = text; (found = strstr(found, needle)); found++) {
		const char *line = memrchr(text, '\n', (size_t)(found - text));
		struct epoll_entry entry;

		if (line && procfs_parse_epoll_entry(line + 1, &entry))
			glance->visit(number, &entry, glance->data);
	}
}

/* Returns false if that is no instance. */
static bool glance_at(struct call *call, int number, const char *needle, struct glance *glance)
{
	char text[GLANCE_SIZE];
	int length = fdinfos_read(call->task->fdinfos, call->task->tid, number, text, sizeof(text));
	struct fdinfo info;

	if (length < 0 || !procfs_parse_fdinfo(text, &info) ||
	    info.mount != call->container->context->epoll_mount)
		return false;
	/* Other kinds of file on that mount have lines of their own. */
	if (!info.is_epoll)
		return strchr(procfs_field(text, "ino"), '\n') == text + length - 1;
	glance->entries += (guint)length / USUAL_LINE_SIZE;
	if (length == sizeof(text) - 1)
		glance->unread |= 1U << number;
	else
		visit_lines_with(text, needle, number, glance);
	return true;
}

static bool glance_at_each(struct call *call, const char *needle, struct glance *glance)
{
	glance->unread = glance->entries = 0;
	for (int number = 0; number < FIRST_TRAPPED_INSTANCE; number++)
		if ((call->task->instances & 1U << number) &&
		    !glance_at(call, number, needle, glance))
			return false;
	return true;
}

int instances_glance(struct call *call, struct glance *glance)
{
	char needle[sizeof("ino:ffffffffffffffff ")];
	uint32_t likely;
	int result;

	g_snprintf(needle, sizeof(needle), "ino:%" G_GINT64_MODIFIER "x ", glance->inode);
	if (are_kept(call) && glance_at_each(call, needle, glance))
		return 0;
	result = ask_about_all(call, &likely);
	return result < 0 || glance_at_each(call, needle, glance) ? result : -EINVAL;
}
