/* The daemon's claims, and the clock and the processes with which they end. */
#include <malloc.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "claim-parts.h"

enum { RESERVATION_US = 30 * G_USEC_PER_SEC };

struct claims {
	GPtrArray *all;
	int epoll; /* the clock, and the holders */
	int clock;
	size_t containers; /* how many there were when we last looked */
};

struct claim *claims_get(const struct daemon *daemon, guint index)
{
	const GPtrArray *all = daemon->claims ? daemon->claims->all : NULL;

	return all && index < all->len ? all->pdata[index] : NULL;
}

struct claim *claims_find(const struct daemon *daemon, enum claim_kind kind, const char *id)
{
	struct claim *claim, *newest = NULL;

	for (guint i = 0; (claim = claims_get(daemon, i)); i++)
		if (claim->kind == kind && g_str_equal(claim->id, id))
			newest = claim;
	return newest;
}

static void watch(int epoll, int fd)
{
	if (fd >= 0)
		epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &(struct epoll_event){ EPOLLIN, { .fd = fd } });
}

/* The store's copy would keep it in the set. */
static void unwatch_and_close(int epoll, int fd)
{
	if (fd < 0)
		return;
	epoll_ctl(epoll, EPOLL_CTL_DEL, fd, NULL);
	close(fd);
}

static void set_clock(const struct daemon *daemon)
{
	const struct claim *claim;
	gint64 first = 0;

	for (guint i = 0; (claim = claims_get(daemon, i)); i++)
		if (claim->due && (!first || claim->due < first))
			first = claim->due;
	timerfd_settime(
		daemon->claims->clock, TFD_TIMER_ABSTIME,
		&(struct itimerspec){ .it_value = { (time_t)(first / G_USEC_PER_SEC),
						    (long)(first % G_USEC_PER_SEC * 1000) } },
		NULL);
}

void claim_set_due(struct claim *claim, gint64 due)
{
	if (claim->due == due)
		return;
	claim->due = due;
	set_clock(claim->daemon);
}

struct claim *claims_add(struct daemon *daemon, JsonObject *record, const char *key, int fd,
			 int holder)
{
	struct claim *claim = g_new(struct claim, 1);

	*claim = (struct claim){ daemon,	   .id = json_get_text(record, "id"),
				 .record = record, .record_fd = -1,
				 .fd = fd,	   .holder = holder };
	claim->kind = (enum claim_kind)json_get_number(claim->record, "kind");
	g_strlcpy(claim->key, key, sizeof(claim->key));
	g_ptr_array_add(daemon->claims->all, claim);
	watch(daemon->claims->epoll, holder);
	if (claim->kind == CLAIM_BYPASS)
		watch(daemon->listeners, fd);
	if (claim->kind == CLAIM_RESERVATION)
		claim_set_due(claim, json_get_number(claim->record, "made") + RESERVATION_US);
	return claim;
}

static void free_claim(void *data)
{
	struct claim *claim = data;

	unwatch_and_close(claim->daemon->listeners, claim->fd);
	unwatch_and_close(claim->daemon->claims->epoll, claim->holder);
	if (claim->record_fd >= 0)
		close(claim->record_fd);
	b4ns_config_unref(claim->held);
	b4ns_config_unref(claim->heir);
	b4ns_container_unref(claim->container);
	json_object_unref(claim->record);
	g_free(claim);
}

void claims_remove(struct claim *claim)
{
	claim_set_due(claim, 0);
	g_ptr_array_remove(claim->daemon->claims->all, claim);
}

void claims_count_attached(struct daemon *daemon)
{
	while (b4ns_context_get_container(daemon->context, daemon->claims->containers))
		daemon->claims->containers++;
}

static void end_by_holder(const struct daemon *daemon, int fd)
{
	struct claim *claim;

	for (guint i = 0; (claim = claims_get(daemon, i)) && claim->holder != fd; i++)
		;
	claim_end(claim);
}

void claims_settle(struct daemon *daemon)
{
	struct claims *claims = daemon->claims;
	gint64 now = g_get_monotonic_time();
	struct epoll_event event;

	/* A container that has just ended may have had the id or the ports that are wanted next. */
	b4ns_context_dispatch(daemon->context);
	for (guint i = claims->all->len; i-- > 0;) {
		struct claim *claim = claims->all->pdata[i];
		bool due = claim->due && claim->due <= now;

		if (due && claim->kind == CLAIM_RESERVATION)
			claim_end(claim);
		else if (due)
			claim_hold_again(claim);
		else if (claim->container && !b4ns_container_is_attached(claim->container))
			claim_lose_container(claim);
	}
	while (epoll_wait(claims->epoll, &event, 1, 0) == 1 && event.data.fd != claims->clock)
		end_by_holder(daemon, event.data.fd);
	claims->containers = 0;
	claims_count_attached(daemon);
}

/* An event handler would do, but with one the library describes every socket that it switches. */
void claims_notice_ends(struct daemon *daemon)
{
	size_t known = daemon->claims->containers;

	if (!known || b4ns_context_get_container(daemon->context, known - 1))
		return;
	claims_settle(daemon);
#ifdef __GLIBC__
	/* Or what a crowd of containers used would stay resident, behind the few that outlive it.
	 */
	malloc_trim(0);
#endif
}

static int compare_ages(const void *a, const void *b)
{
	gint64 first = json_get_number((*(struct claim *const *)a)->record, "made");
	gint64 second = json_get_number((*(struct claim *const *)b)->record, "made");

	return (first > second) - (first < second);
}

void claims_open(struct daemon *daemon, GHashTable *store)
{
	struct claims *claims = g_new(struct claims, 1);

	*claims = (struct claims){ g_ptr_array_new_with_free_func(free_claim),
				   epoll_create1(EPOLL_CLOEXEC),
				   timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC) };
	watch(claims->epoll, claims->clock);
	daemon->claims = claims;
	claims_restore(daemon, store);
	g_ptr_array_sort(claims->all, compare_ages);
}

int claims_get_fd(const struct daemon *daemon)
{
	return daemon->claims->epoll;
}

void claims_close(struct daemon *daemon)
{
	struct claims *claims = daemon->claims;

	g_ptr_array_unref(claims->all);
	close(claims->clock);
	close(claims->epoll);
	g_clear_pointer(&daemon->claims, g_free);
}
