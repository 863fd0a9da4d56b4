/*
 * Which network namespace is the container's.
 *
 * At the hand-over the process is the runtime's and not dumpable, so its ns/net is closed to us.
 * Its net/dev is open to all, and has an inode that is the namespace's own. We note that, and open
 * the namespace later, through the first trapped thread that has the same one.
 */
#include <fcntl.h>
#include <sys/stat.h>

#include "model/container.h"
#include "model/context.h"
#include "network/parts.h"
#include "sys/fd.h"
#include "sys/store.h"

static void read_anchor(struct network *network)
{
	struct stat status;

	if (fstat(network->anchor, &status) == 0)
		network->inode = status.st_ino;
	network->is_host = network_has_process(network, getpid());
}

int network_identify(struct network *network, pid_t pid)
{
	struct b4ns_container *container = network->container;
	int anchor = procfs_open(pid, O_RDONLY, "net/dev");

	if (anchor < 0)
		return anchor == -ENOENT ? -ESRCH : anchor;
	network->anchor = anchor;
	store_put(container->context->store, anchor, "net.%s", container->key);
	read_anchor(network);
	return 0;
}

void network_resume(struct network *network)
{
	struct b4ns_container *container = network->container;

	network->anchor = store_take(container->context->store, "net.%s", container->key);
	read_anchor(network);
	network_open_through_any(network);
}

bool network_is_host(const struct network *network)
{
	return network->is_host;
}

bool network_has_process(const struct network *network, pid_t pid)
{
	return network->inode && procfs_network_of(pid) == network->inode;
}

struct visitor {
	const struct network *network;
	process_fn visit;
	void *data;
};

static bool visit_if_inside(pid_t pid, void *data)
{
	const struct visitor *visitor = data;

	return !network_has_process(visitor->network, pid) || visitor->visit(pid, visitor->data);
}

int network_foreach_process(const struct network *network, process_fn visit, void *data)
{
	return procfs_foreach_process(visit_if_inside, &(struct visitor){ network, visit, data });
}
