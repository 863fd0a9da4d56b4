/*
 * A calling thread's memory and descriptors. Handles are cached by thread id. Each refers to one
 * thread for good, so one left from an earlier owner of the id fails, and is opened again.
 */
#include "sys/task.h"

#include <poll.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "sys/bounds.h"
#include "sys/fd.h"
#include "sys/kernel.h"

struct tasks {
	GHashTable *by_tid;
	GQueue recent;
	struct fdinfos *fdinfos;
};

static void task_free(void *data)
{
	struct task *task = data;

	fd_clear(&task->pidfd);
	fd_clear(&task->threads);
	fd_clear(&task->label);
	g_array_unref(task->copies.own);
	g_clear_pointer(&task->copies.registrations, g_array_unref);
	g_clear_pointer(&task->searched.registrations, g_array_unref);
	g_free(task);
}

struct tasks *tasks_new(struct loop *loop)
{
	struct tasks *tasks = g_new0(struct tasks, 1);

	tasks->by_tid = g_hash_table_new_full(NULL, NULL, NULL, task_free);
	tasks->fdinfos = fdinfos_new(loop);
	return tasks;
}

void tasks_free(struct tasks *tasks)
{
	g_hash_table_unref(tasks->by_tid);
	fdinfos_free(tasks->fdinfos);
	g_free(tasks);
}

static void forget(struct tasks *tasks, struct task *task)
{
	g_queue_unlink(&tasks->recent, &task->link);
	g_hash_table_remove(tasks->by_tid, GINT_TO_POINTER(task->tid));
}

/* Drops the threads that have exited and, if that is not enough, the one longest unheard of. */
static void make_room(struct tasks *tasks)
{
	struct pollfd fds[MAX_TASKS];
	struct task *all[MAX_TASKS];
	nfds_t count = 0;

	for (const GList *item = tasks->recent.head; item; item = item->next, count++) {
		all[count] = item->data;
		fds[count] = (struct pollfd){ .fd = all[count]->pidfd, .events = POLLIN };
	}
	poll(fds, count, 0);
	for (nfds_t i = 0; i < count; i++)
		if (fds[i].revents)
			forget(tasks, all[i]);
	if (tasks->recent.length >= MAX_TASKS)
		forget(tasks, tasks->recent.tail->data);
}

struct task *tasks_get(struct tasks *tasks, pid_t tid)
{
	struct task *task = g_hash_table_lookup(tasks->by_tid, GINT_TO_POINTER(tid));

	if (task) {
		g_queue_unlink(&tasks->recent, &task->link);
	} else {
		make_room(tasks);
		task = g_new0(struct task, 1);
		task->tid = tid;
		task->pidfd = task->threads = task->label = -1;
		task->fdinfos = tasks->fdinfos;
		task->link.data = task;
		task->copies.own = g_array_new(FALSE, FALSE, sizeof(int));
		g_hash_table_insert(tasks->by_tid, GINT_TO_POINTER(tid), task);
	}
	g_queue_push_head_link(&tasks->recent, &task->link);
	return task;
}

static int open_pidfd(pid_t pid, unsigned int flags)
{
	return or_errno(syscall(SYS_pidfd_open, pid, flags));
}

static int take_through(int pidfd, int fd)
{
	return pidfd < 0 ? pidfd : or_errno(syscall(SYS_pidfd_getfd, pidfd, fd, 0));
}

static int open_task(struct task *task)
{
	int pidfd = open_pidfd(task->tid, PIDFD_THREAD);
	pid_t leader;

	task->by_leader = false;
	if (pidfd != -EINVAL)
		return pidfd;
	leader = procfs_read_tgid(task->tid, false);
	task->by_leader = leader != task->tid;
	return leader < 0 ? leader : open_pidfd(leader, 0);
}

/* The leader's table is not always the thread's: it may have exited, or they may have parted. */
static int take_checked(struct task *task, int fd)
{
	auto_fd copy = take_through(task->pidfd, fd);
	struct fdinfo info = { 0 };
	struct stat status;
	int result;

	if (!task->by_leader)
		return fd_steal(&copy);
	result = task_read_fdinfo(task, fd, &info);
	if (result < 0)
		return result == -ENOENT ? -EBADF : result;
	if (copy < 0)
		return copy == -EBADF ? -ESRCH : copy;
	return fstat(copy, &status) == 0 && status.st_ino == info.inode ? fd_steal(&copy) : -ESRCH;
}

int task_take_fd(struct task *task, int fd)
{
	int copy = task->pidfd < 0 ? -ESRCH : take_checked(task, fd);

	if (copy != -ESRCH)
		return copy;
	fd_clear(&task->pidfd);
	task->pidfd = open_task(task);
	task->instances_found = 0;
	return take_checked(task, fd);
}

int process_take_fd(pid_t pid, int fd)
{
	auto_fd pidfd = open_pidfd(pid, 0);

	return take_through(pidfd, fd);
}

int task_read_fdinfo(struct task *task, int fd, struct fdinfo *info)
{
	char text[FDINFO_HEAD];
	int length = fdinfos_read(task->fdinfos, task->tid, fd, text, sizeof(text));

	if (length < 0)
		return length;
	return procfs_parse_fdinfo(text, info) ? 0 : -EPROTO;
}

int task_read_label(struct task *task, int sample, struct label *label)
{
	*label->text = '\0';
	if (!label_is_on(sample) || label_of_thread(task->label, label) == 0)
		return 0;
	fd_clear(&task->label);
	task->label = procfs_open(task->tid, O_RDONLY, "attr/current");
	return label_of_thread(task->label, label);
}

/* The folder has two links, and one more for each thread; none more if its thread is gone. */
static long count_threads(int folder)
{
	struct stat status;

	return folder >= 0 && fstat(folder, &status) == 0 ? (long)status.st_nlink - 2 : 0;
}

bool task_has_threads(struct task *task)
{
	long count = count_threads(task->threads);

	if (count <= 0) {
		fd_clear(&task->threads);
		task->threads = procfs_open(task->tid, O_PATH, "task");
		count = count_threads(task->threads);
	}
	return count != 1;
}

bool task_is_out_of_fds(const struct task *task)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/fdinfo", task->tid);
	g_autoptr(GDir) table = g_dir_open(path, 0, NULL);
	struct rlimit limit;
	const char *name;
	rlim_t used = 0;

	if (!table || prlimit(task->tid, RLIMIT_NOFILE, NULL, &limit) < 0)
		return false;
	while ((name = g_dir_read_name(table)))
		used += g_ascii_strtoull(name, NULL, 10) < limit.rlim_cur;
	return used >= limit.rlim_cur;
}

static struct iovec remote(uint64_t address, size_t size)
{
	// NOLINTNEXTLINE(performance-no-int-to-ptr): an address in another process
	return (struct iovec){ (void *)(uintptr_t)address, size };
}

static int transfer(const struct task *task, bool writing, uint64_t address, void *buffer,
		    size_t size)
{
	struct iovec ours = { buffer, size };
	struct iovec theirs = remote(address, size);
	ssize_t done;

	if (!size)
		return 0;
	done = (writing ? process_vm_writev : process_vm_readv)(task->tid, &ours, 1, &theirs, 1, 0);
	if (done < 0)
		return -errno;
	return (size_t)done == size ? 0 : -EFAULT;
}

int task_read(const struct task *task, uint64_t address, void *buffer, size_t size)
{
	return transfer(task, false, address, buffer, size);
}

int task_write(const struct task *task, uint64_t address, const void *buffer, size_t size)
{
	return transfer(task, true, address, (void *)buffer, size);
}

int task_write_name(const struct task *task, uint64_t address, uint64_t length, socklen_t room,
		    const struct raw_address *name)
{
	size_t size = MIN(room, name->length),
	       length_size = room == name->length ? 0 : sizeof(room);
	struct iovec ours[] = { { (void *)&name->storage, size },
				{ (void *)&name->length, length_size } };
	struct iovec theirs[] = { remote(address, size), remote(length, length_size) };
	ssize_t done = process_vm_writev(task->tid, ours, 2, theirs, 2, 0);

	if (done < 0)
		return -errno;
	return (size_t)done == size + length_size ? 0 : -EFAULT;
}

/* Long searches may take a fifth of a second at first, and then 2% of the time. */
void task_charge(struct task *task, size_t descriptors, size_t entries)
{
	enum { DESCRIPTOR_US = 10, ENTRY_US = 2, FREE_US = 2000, SHARE = 50 };
	gint64 cost = (gint64)(descriptors * DESCRIPTOR_US + entries * ENTRY_US);

	if (cost > FREE_US)
		task->searches_paid_until =
			MAX(task->searches_paid_until, g_get_monotonic_time()) + cost * SHARE;
}

bool task_is_costly(const struct task *task)
{
	enum { LARGEST_DEBT_US = 10 * G_USEC_PER_SEC };

	return task->searches_paid_until &&
	       task->searches_paid_until - g_get_monotonic_time() > LARGEST_DEBT_US;
}
