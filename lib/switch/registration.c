/*
 * epoll registrations die with the old socket, and nginx and Asio register before they connect.
 *
 * Only an instance's fdinfo has the truth, at a cost that grows with its size. With low descriptor
 * numbers that is little, so there ADD is not trapped at all: servers make one for each connection,
 * and some event loops for each request. We look at the caller's instances instead.
 *
 * With high numbers a busy proxy cannot pay for that on each connect. There ADD and MOD are
 * trapped, and in a large instance an ADD that no MOD has followed is taken at its word. A profile
 * need not trap MOD, so until we have seen one, that goes only for an edge-triggered ADD. We also
 * check now and then, at a constant average cost, and one check that fails ends that trust.
 */
#include "switch/registration.h"

#include "sockets/records.h"
#include "switch/instances.h"
#include "switch/switching.h"
#include "sys/fd.h"
#include "sys/renumber.h"

enum {
	LARGE_INSTANCE = 64,
	ENTRIES_PER_CONNECT = 8,
	RESTARTS_FOR_US = 5 * 1000,
};

#define ALWAYS_REPORTED ((uint32_t)(EPOLLERR | EPOLLHUP))

struct search {
	struct call *call;
	uint64_t inode, device;
	GArray *found;
	guint entries; /* of the last instance read */
	bool failed;
};

static void visit_entry(int instance, const struct epoll_entry *entry, void *data)
{
	struct search *search = data;
	struct registration found = { instance, entry->fd, entry->events, entry->data };

	if (entry->inode != search->inode || entry->device != search->device)
		return;
	/* A one-shot entry that has fired: ADD cannot make one of those. */
	search->failed |= !(entry->events & ALWAYS_REPORTED);
	g_array_append_val(search->found, found);
}

static void read_instance(struct search *search, int instance)
{
	g_autoptr(GArray) entries = procfs_read_epoll(search->call->task->tid, instance);

	search->failed |= !entries;
	search->entries = entries ? entries->len : 0;
	for (guint i = 0; i < search->entries; i++)
		visit_entry(instance, &g_array_index(entries, struct epoll_entry, i), search);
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
	task_charge(search->call->task, MAX_SCANNED - budget, 0);
}

static int apply(struct call *call, const struct registration *registration, int operation, int fd)
{
	auto_fd instance = task_take_fd(call->task, registration->instance);
	struct epoll_event event = { registration->events, { .u64 = registration->data } };

	if (instance < 0)
		return instance;
	return renumbered_epoll_ctl(call->container->context->numbers, instance, operation, fd,
				    registration->fd, event);
}

static bool can_trust(struct call *call, const struct registration *noted)
{
	struct b4ns_container *container = call->container;

	if (!container->switching->epoll_credit ||
	    *switching_unchanged(container->switching, noted->fd) != call->sock.cookie ||
	    (noted->events & EPOLLONESHOT) ||
	    !((noted->events & EPOLLET) || container->switching->traps_mod))
		return false;
	container->switching->epoll_credit--;
	/* That the entry is still there can be had cheaply: MOD with the same values succeeds. */
	return apply(call, noted, EPOLL_CTL_MOD, call->sock.fd) == 0;
}

static void check_noted(struct search *search, const struct registration *noted)
{
	struct b4ns_container *container = search->call->container;
	const struct registration *found;

	read_instance(search, noted->instance);
	/* The checks of what is trusted pay for themselves. */
	if (container->switching->epoll_credit || container->switching->epoll_distrusted)
		task_charge(search->call->task, 0, search->entries);
	/* It was deleted, or the instance has another number now. */
	if (!search->found->len) {
		search_table(search);
		return;
	}
	found = &g_array_index(search->found, struct registration, 0);
	if (*switching_unchanged(container->switching, noted->fd) == search->call->sock.cookie &&
	    (found->events != (noted->events | ALWAYS_REPORTED) || found->data != noted->data))
		container->switching->epoll_distrusted = true;
	container->switching->epoll_credit =
		container->switching->epoll_distrusted || search->entries < LARGE_INSTANCE ?
			0 :
			search->entries / ENTRIES_PER_CONNECT;
}

/*
 * While they are small, all are read, which finds the socket under any number. Otherwise only those
 * that have an entry under its own; if it turns out to have duplicates, we search after all.
 */
static void check_untrapped(struct search *search)
{
	struct call *call = search->call;
	unsigned int *credit = &call->container->switching->untrapped_credit;
	struct glance glance = { search->inode, visit_entry, search };

	call->duplicates_unseen = *credit > 0;
	*credit -= call->duplicates_unseen;
	if (call->duplicates_unseen && call_fd(call) >= FIRST_TRAPPED_TARGET)
		return;
	if ((call->duplicates_unseen ? instances_with_number(call, &glance.unread) :
				       instances_glance(call, &glance)) < 0) {
		search_table(search);
		return;
	}
	for (int number = 0; number < FIRST_TRAPPED_INSTANCE; number++) {
		if (glance.unread & 1U << number) {
			read_instance(search, number);
			glance.entries = MAX(glance.entries, search->entries);
		}
	}
	if (glance.entries >= LARGE_INSTANCE && !call->duplicates_unseen)
		*credit = glance.entries;
}

/* A restarted call takes the last result, or a fast timer would never let it finish. */
static GArray *search_once(struct search *search)
{
	struct searched *last = &search->call->task->searched;

	if (last->inode != search->inode || g_get_monotonic_time() - last->when > RESTARTS_FOR_US) {
		search_table(search);
		g_clear_pointer(&last->registrations, g_array_unref);
		*last = (struct searched){ search->inode, g_get_monotonic_time(),
					   search->failed ? NULL : g_array_ref(search->found) };
	}
	return last->registrations ? g_array_ref(last->registrations) : NULL;
}

GArray *registrations_find(struct call *call, uint64_t inode, bool thoroughly)
{
	const struct state *state = call->container->state;
	const struct record *record = records_find(call->container->records, call->sock.cookie);
	uint32_t flags = record ? record->flags : 0;
	g_autoptr(GArray) found = g_array_new(FALSE, FALSE, sizeof(struct registration));
	struct search search = { call, inode, call->container->context->socket_device, found };

	call->duplicates_unseen = false;
	if (thoroughly || state->nerdctl || state->search_epoll || call->sock.side == SIDE_HOST ||
	    (flags & RECORD_SEARCH))
		return search_once(&search);
	if ((flags & RECORD_REGISTERED) && can_trust(call, &record->registration))
		g_array_append_val(found, record->registration);
	else if (flags & RECORD_REGISTERED)
		check_noted(&search, &record->registration);
	check_untrapped(&search);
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
