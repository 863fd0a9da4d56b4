/* We hold none of a program's sockets, so between its calls we can only find one through /proc. */
#include "sockets/search.h"

#include <linux/kcmp.h>
#include <sys/syscall.h>

#include "network/network.h"
#include "sockets/records.h"
#include "sys/fd.h"
#include "sys/sock.h"
#include "sys/task.h"

struct walk {
	socket_fn visit;
	void *data;
	size_t *budget;
	pid_t pid, but, but_process;
	bool is_over;
	int error;
};

static bool walk_descriptor(int number, const struct fdinfo *info, void *data)
{
	struct walk *walk = data;

	walk->is_over = info->is_socket && !walk->visit(walk->pid, number, info->inode, walk->data);
	return !walk->is_over;
}

int sockets_foreach_of(pid_t pid, size_t *budget, socket_fn visit, void *data)
{
	return procfs_foreach_fd(pid, budget, walk_descriptor,
				 &(struct walk){ visit, data, .pid = pid });
}

/* A process may end at any time, so only our own shortages count as errors. */
static bool walk_process(pid_t pid, void *data)
{
	struct walk *walk = data;
	int result = 0;

	walk->pid = pid;
	if (!walk->but ||
	    (pid != walk->but_process && syscall(SYS_kcmp, walk->but, pid, KCMP_FILES, 0, 0) != 0))
		result = procfs_foreach_fd(pid, walk->budget, walk_descriptor, walk);
	if (result == -E2BIG || result == -EMFILE)
		walk->error = result;
	return !walk->error && !walk->is_over;
}

int sockets_foreach(struct b4ns_container *container, pid_t but, size_t *budget, socket_fn visit,
		    void *data)
{
	struct walk walk = { visit, data, budget, .but = but,
			     .but_process = but ? procfs_read_tgid(but, false) : 0 };
	int result = network_foreach_process(container->network, walk_process, &walk);

	return result < 0 ? result : walk.error;
}

struct search {
	struct b4ns_container *container;
	uint32_t flags;
	search_fn visit;
	void *data;
};

static bool search_socket(pid_t pid, int number, G_GNUC_UNUSED uint64_t inode, void *data)
{
	const struct search *search = data;
	auto_fd fd = process_take_fd(pid, number);
	struct record *record =
		records_find(search->container->records, sock_get_u64(fd, SO_COOKIE));

	if (record && (record->flags & search->flags))
		search->visit(record, fd, search->data);
	return true;
}

void sockets_search(struct b4ns_container *container, uint32_t flags, search_fn visit, void *data)
{
	sockets_foreach(container, 0, &(size_t){ MAX_SCANNED }, search_socket,
			&(struct search){ container, flags, visit, data });
}
