/*
 * A roll tells which sockets still exist, without keeping any alive. It is an epoll set that
 * nobody waits on: the kernel removes an entry when the last reference to its file goes.
 */
#include "switch/roll.h"

#include <sys/epoll.h>

#include "context.h"
#include "fd.h"
#include "notify/procfs.h"
#include "store/store.h"

int roll_open(struct b4ns_container *container, const char *name)
{
	struct store *store = container->context->store;
	int roll = store_take(store, "%s.%s", name, container->key);

	if (roll >= 0)
		return roll;
	roll = or_errno(epoll_create1(EPOLL_CLOEXEC));
	if (roll >= 0)
		store_put(store, roll, "%s.%s", name, container->key);
	return roll;
}

int roll_add(int roll, int fd, uint64_t cookie)
{
	struct epoll_event event = { .data.u64 = cookie };

	return epoll_ctl(roll, EPOLL_CTL_ADD, fd, &event) == 0 || errno == EEXIST ? 0 : -errno;
}

static int compare_cookies(const void *a, const void *b)
{
	uint64_t first = *(const uint64_t *)a, second = *(const uint64_t *)b;

	return (first > second) - (first < second);
}

GArray *roll_call(int roll)
{
	g_autoptr(GArray) entries = procfs_read_epoll(gettid(), roll);
	GArray *cookies;

	if (!entries)
		return NULL;
	cookies = g_array_sized_new(FALSE, FALSE, sizeof(uint64_t), entries->len);
	for (guint i = 0; i < entries->len; i++)
		g_array_append_val(cookies, g_array_index(entries, struct epoll_entry, i).data);
	g_array_sort(cookies, compare_cookies);
	return cookies;
}

GArray *roll_call_closed(int roll, size_t most)
{
	g_autofree struct epoll_event *events = g_new(struct epoll_event, most + 1);
	GArray *cookies = g_array_new(FALSE, FALSE, sizeof(uint64_t));
	int count = epoll_wait(roll, events, (int)most + 1, 0);

	for (int i = 0; i < count; i++) {
		uint64_t cookie = events[i].data.u64;

		if (events[i].events & EPOLLHUP)
			g_array_append_val(cookies, cookie);
	}
	g_array_sort(cookies, compare_cookies);
	return cookies;
}

bool roll_has(GArray *cookies, uint64_t cookie)
{
	return g_array_binary_search(cookies, &cookie, compare_cookies, NULL);
}
