/* We hold none of a program's sockets, so between its calls we can only find one through /proc. */
#include "sockets/search.h"

#include "network/network.h"
#include "sockets/records.h"
#include "sys/fd.h"
#include "sys/sock.h"
#include "sys/task.h"

struct search {
	struct b4ns_container *container;
	uint32_t flags;
	search_fn visit;
	void *data;
	GHashTable *seen; /* inodes */
	pid_t pid;
	size_t budget;
};

static bool search_descriptor(int number, const struct fdinfo *info, void *data)
{
	struct search *search = data;
	auto_fd fd = -1;
	struct record *record;

	if (!info->is_socket || g_hash_table_contains(search->seen, GSIZE_TO_POINTER(info->inode)))
		return true;
	fd = process_take_fd(search->pid, number);
	if (fd < 0)
		return true;
	g_hash_table_add(search->seen, GSIZE_TO_POINTER(info->inode));
	record = records_find(search->container->records, sock_get_u64(fd, SO_COOKIE));
	if (record && (record->flags & search->flags))
		search->visit(record, fd, search->data);
	return true;
}

static bool search_process(pid_t pid, void *data)
{
	struct search *search = data;

	search->pid = pid;
	procfs_foreach_fd(pid, &search->budget, search_descriptor, search);
	return search->budget > 0;
}

void sockets_search(struct b4ns_container *container, uint32_t flags, search_fn visit, void *data)
{
	g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
	struct search search = { container, flags, visit, data, seen, .budget = MAX_SCANNED };

	network_foreach_process(container->network, search_process, &search);
}
