/*
 * Tells which sockets still exist, without keeping any alive. This takes an epoll set that
 * nobody waits on: the kernel removes an entry when the last reference to its file goes.
 */
#include "sys/alive.h"

#include <sys/epoll.h>

#include "sys/fd.h"
#include "sys/proc.h"
#include "sys/store.h"

int alive_open(struct store *store, const char *name, const char *key)
{
	int set = store_take(store, "%s.%s", name, key);

	if (set >= 0)
		return set;
	set = or_errno(epoll_create1(EPOLL_CLOEXEC));
	if (set >= 0)
		store_put(store, set, "%s.%s", name, key);
	return set;
}

int alive_add(int set, int fd, uint64_t cookie)
{
	struct epoll_event event = { .data.u64 = cookie };

	return epoll_ctl(set, EPOLL_CTL_ADD, fd, &event) == 0 || errno == EEXIST ? 0 : -errno;
}

static int compare_cookies(const void *a, const void *b)
{
	uint64_t first = *(const uint64_t *)a, second = *(const uint64_t *)b;

	return (first > second) - (first < second);
}

GArray *alive_list(int set)
{
	g_autoptr(GArray) entries = procfs_read_epoll(gettid(), set);
	GArray *cookies;

	if (!entries)
		return NULL;
	cookies = g_array_sized_new(FALSE, FALSE, sizeof(uint64_t), entries->len);
	for (guint i = 0; i < entries->len; i++)
		g_array_append_val(cookies, g_array_index(entries, struct epoll_entry, i).data);
	g_array_sort(cookies, compare_cookies);
	return cookies;
}

GArray *alive_list_closed(int set, size_t most)
{
	g_autofree struct epoll_event *events = g_new(struct epoll_event, most + 1);
	GArray *cookies = g_array_new(FALSE, FALSE, sizeof(uint64_t));
	int count = epoll_wait(set, events, (int)most + 1, 0);

	for (int i = 0; i < count; i++) {
		uint64_t cookie = events[i].data.u64;

		if (events[i].events & EPOLLHUP)
			g_array_append_val(cookies, cookie);
	}
	g_array_sort(cookies, compare_cookies);
	return cookies;
}

bool cookies_contain(GArray *cookies, uint64_t cookie)
{
	return g_array_binary_search(cookies, &cookie, compare_cookies, NULL);
}
