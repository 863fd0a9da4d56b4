/*
 * Which network namespace is the container's.
 *
 * At the hand-over the process is the runtime's and not dumpable, so its ns/net is closed to us.
 * Its net/dev is open to all, and has an inode that is the namespace's own. We note that, and open
 * the namespace later, through the first trapped thread that has the same one.
 */
#include "network/identity.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "sys/fd.h"
#include "sys/store.h"

static void read_anchor(struct identity *identity)
{
	struct stat status;

	if (fstat(identity->anchor, &status) == 0)
		identity->inode = status.st_ino;
	identity->is_host = identity_has_process(identity, getpid());
}

int identity_learn(struct identity *identity, const struct b4ns_container *container, pid_t pid)
{
	int anchor = procfs_open(pid, O_RDONLY, "net/dev");

	if (anchor < 0)
		return anchor == -ENOENT ? -ESRCH : anchor;
	identity->anchor = anchor;
	store_put(container->context->store, anchor, "net.%s", container->key);
	read_anchor(identity);
	return 0;
}

void identity_resume(struct identity *identity, const struct b4ns_container *container)
{
	identity->anchor = store_take(container->context->store, "net.%s", container->key);
	read_anchor(identity);
}

void identity_clear(struct identity *identity, const struct b4ns_container *container)
{
	store_close(container->context->store, &identity->anchor);
}

bool identity_has_process(const struct identity *identity, pid_t pid)
{
	return identity->inode && procfs_network_of(pid) == identity->inode;
}

struct visitor {
	const struct identity *identity;
	process_fn visit;
	void *data;
};

static bool visit_if_inside(pid_t pid, void *data)
{
	const struct visitor *visitor = data;

	return !identity_has_process(visitor->identity, pid) || visitor->visit(pid, visitor->data);
}

int identity_foreach_process(const struct identity *identity, process_fn visit, void *data)
{
	return procfs_foreach_process(visit_if_inside, &(struct visitor){ identity, visit, data });
}
