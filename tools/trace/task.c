/*
 * What /proc says of a traced thread.
 *
 * A socket is known by its inode, looked up at each call, so that dup, fork, exec and descriptor
 * passing need no bookkeeping. We keep none open: the library would take it for shared.
 */
#include "task.h"

#include <stdlib.h>
#include <sys/uio.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "common/fd.h"
#include "common/process.h"

struct path {
	char text[48];
};

static struct path path_of(const struct task *task, int fd)
{
	struct path path;

	g_snprintf(path.text, sizeof(path.text), "/proc/%d/fd/%d", task->tid, fd);
	return path;
}

struct task *task_new(struct ledger *ledger, pid_t tid)
{
	g_autofree char *status = process_read(tid, "status");
	const char *group = strstr(status, "\nTgid:");
	struct task *task = g_new(struct task, 1);

	*task = (struct task){ ledger, tid, tid };
	if (group)
		task->pid = (pid_t)strtol(group + strlen("\nTgid:"), NULL, 10);
	return task;
}

void task_clear_call(struct task *task)
{
	g_clear_pointer(&task->call.at_risk, g_array_unref);
	task->call = (struct call){ 0 };
}

void task_free(struct task *task)
{
	task_clear_call(task);
	g_free(task);
}

bool task_read(const struct task *task, uint64_t address, void *buffer, size_t size)
{
	struct iovec ours = { buffer, size }, theirs = { (void *)(uintptr_t)address, size };

	return process_vm_readv(task->tid, &ours, 1, &theirs, 1, 0) == (ssize_t)size;
}

/* 0 if it is no socket. stat() would do, but could wait for a file system that we have stopped. */
static guint64 inode_of(const struct task *task, int fd)
{
	char target[32] = "";

	if (readlink(path_of(task, fd).text, target, sizeof(target) - 1) < 0 ||
	    !g_str_has_prefix(target, "socket:["))
		return 0;
	return g_ascii_strtoull(target + strlen("socket:["), NULL, 10);
}

struct life *task_begin_life(const struct task *task, int fd, enum role role)
{
	g_autofree char *name = process_read(task->pid, "comm"), *protocol = NULL, *program = NULL;
	guint64 inode = inode_of(task, fd);
	char kind[32] = "";
	struct life *life;

	if (!inode)
		return NULL;
	getxattr(path_of(task, fd).text, "system.sockprotoname", kind, sizeof(kind) - 1);
	protocol = g_ascii_strdown(*kind ? kind : "unknown", -1);
	program = g_strescape(g_strchomp(name), NULL);
	life = ledger_begin_life(task->ledger, protocol, program);
	life->role = role;
	life_add_holder(life, task->pid);
	ledger_link(task->ledger, inode, life);
	return life;
}

struct life *task_find_life(const struct task *task, int fd)
{
	guint64 inode = inode_of(task, fd);
	struct life *life = ledger_find(task->ledger, inode);

	if (!life)
		return inode ? task_begin_life(task, fd, ROLE_INHERITED) : NULL;
	/* It did not come by fork, so by SCM_RIGHTS or pidfd_getfd. */
	if (life_add_holder(life, task->pid) && life->role != ROLE_INHERITED)
		life_add_call(life, CLASS_DERIVATION, "passed", NULL);
	return life;
}

static void add_holding(const struct task *task, unsigned int fd, GArray *holdings)
{
	struct holding holding = { (int)fd, ledger_find(task->ledger, inode_of(task, (int)fd)) };

	if (holding.life)
		g_array_append_val(holdings, holding);
}

GArray *task_list_holdings(const struct task *task, unsigned int first, unsigned int last)
{
	GArray *holdings = g_array_new(FALSE, FALSE, sizeof(struct holding));
	g_autofree char *path = g_strdup_printf("/proc/%d/fd", task->tid);
	g_autoptr(GDir) table = first == last ? NULL : g_dir_open(path, 0, NULL);
	const char *name;

	if (first == last)
		add_holding(task, first, holdings);
	while (table && (name = g_dir_read_name(table))) {
		unsigned int fd = (unsigned int)strtoul(name, NULL, 10);

		if (fd >= first && fd <= last)
			add_holding(task, fd, holdings);
	}
	return holdings;
}

socklen_t task_get_name(const struct task *task, int fd, struct sockaddr_storage *name)
{
	auto_fd copy = process_fetch_fd(task->pid, fd);
	socklen_t length = sizeof(*name);

	return getsockname(copy, (struct sockaddr *)name, &length) < 0 ? 0 : length;
}

bool task_holds(const struct task *task, const struct holding *holding)
{
	return ledger_find(task->ledger, inode_of(task, holding->fd)) == holding->life;
}

void task_follow_switch(const struct task *task)
{
	const struct holding *subject = &task->call.subject;
	guint64 inode = subject->life ? inode_of(task, subject->fd) : 0;

	if (inode)
		ledger_link(task->ledger, inode, subject->life);
}
