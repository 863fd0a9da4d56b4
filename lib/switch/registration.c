/*
 * epoll registrations die with the old socket, and nginx and Asio register before they connect.
 *
 * The trap on ADD tells us the instance. MOD and DEL are not trapped, so only the instance's
 * fdinfo has the truth, at a cost that grows with its size. A busy proxy cannot pay that on each
 * connect. So for a large instance, an edge-triggered ADD that directly precedes the connect is
 * taken at its word, between checks that keep the average cost constant. One check that fails ends
 * that trust for the container.
 */
#include "switch/registration.h"

#include <sys/stat.h>

#include "fd.h"
#include "switch/records.h"
#include "switch/renumber.h"

enum {
	LARGE_INSTANCE = 64,
	ENTRIES_PER_CONNECT = 8,
};

#define ALWAYS_REPORTED ((uint32_t)(EPOLLERR | EPOLLHUP))

struct search {
	struct call *call;
	uint64_t inode, device;
	GArray *found;
	guint entries; /* of the last instance read */
	bool failed;
};

static void read_instance(struct search *search, int instance)
{
	g_autoptr(GArray) entries = procfs_read_epoll(search->call->task->tid, instance);

	search->failed |= !entries;
	search->entries = entries ? entries->len : 0;
	for (guint i = 0; i < search->entries; i++) {
		const struct epoll_entry *entry = &g_array_index(entries, struct epoll_entry, i);
		struct registration found = { instance, entry->fd, entry->events, entry->data };

		if (entry->inode != search->inode || entry->device != search->device)
			continue;
		/* A one-shot entry that has fired: ADD cannot make one of those. */
		search->failed |= !(entry->events & ALWAYS_REPORTED);
		g_array_append_val(search->found, found);
	}
}

static bool visit_descriptor(int fd, const struct fdinfo *info, void *data)
{
	if (info->is_epoll)
		read_instance(data, fd);
	return true;
}

static void search_table(struct search *search)
{
	size_t budget = MAX_SCANNED;

	search->failed = false;
	g_array_set_size(search->found, 0);
	if (procfs_foreach_fd(search->call->task->tid, &budget, visit_descriptor, search) < 0)
		search->failed = true;
}

static int apply(struct call *call, const struct registration *registration, int operation, int fd)
{
	auto_fd instance = task_take_fd(call->task, registration->instance);
	struct epoll_event event = { registration->events, { .u64 = registration->data } };

	if (instance < 0)
		return instance;
	return renumbered_epoll_ctl(instance, operation, fd, registration->fd, event);
}

static bool can_trust(struct call *call, const struct registration *noted)
{
	struct b4ns_container *container = call->container;

	if (!container->epoll_credit || call->follows_registration != call->sock.cookie ||
	    (noted->events & (EPOLLET | EPOLLONESHOT)) != EPOLLET)
		return false;
	container->epoll_credit--;
	/* That the entry is still there can be had cheaply: MOD with the same values succeeds. */
	return apply(call, noted, EPOLL_CTL_MOD, call->sock.fd) == 0;
}

static void check_noted(struct search *search, const struct registration *noted)
{
	struct b4ns_container *container = search->call->container;
	const struct registration *found;

	read_instance(search, noted->instance);
	/* It was deleted, or the instance has another number now. */
	if (!search->found->len) {
		search_table(search);
		return;
	}
	found = &g_array_index(search->found, struct registration, 0);
	if (found->events != (noted->events | ALWAYS_REPORTED) || found->data != noted->data)
		container->epoll_distrusted = true;
	container->epoll_credit = container->epoll_distrusted || search->entries < LARGE_INSTANCE ?
					  0 :
					  search->entries / ENTRIES_PER_CONNECT;
}

GArray *registrations_find(struct call *call, uint64_t inode)
{
	const struct state *state = call->container->state;
	const struct record *record = records_find(call->container->records, call->sock.cookie);
	uint32_t flags = record ? record->flags : 0;
	g_autoptr(GArray) found = g_array_new(FALSE, FALSE, sizeof(struct registration));
	struct search search = { .call = call, .inode = inode, .found = found };
	bool unnoted = state->nerdctl || state->search_epoll || call->sock.side == SIDE_HOST ||
		       (flags & RECORD_SEARCH);
	struct stat status;

	if (!unnoted && !(flags & RECORD_REGISTERED))
		return g_steal_pointer(&found);
	if (fstat(call->sock.fd, &status) < 0)
		return NULL;
	search.device = status.st_dev;
	if (unnoted)
		search_table(&search);
	else if (can_trust(call, &record->registration))
		g_array_append_val(found, record->registration);
	else
		check_noted(&search, &record->registration);
	return search.failed ? NULL : g_steal_pointer(&found);
}

int registrations_apply(struct call *call, const GArray *registrations, int operation, int fd)
{
	for (guint i = 0; i < registrations->len; i++) {
		int result = apply(call, &g_array_index(registrations, struct registration, i),
				   operation, fd);

		/* An instance that has two descriptors is found twice. */
		if (result < 0 && result != (operation == EPOLL_CTL_ADD ? -EEXIST : -ENOENT))
			return result;
	}
	return 0;
}
