/*
 * The library's descriptors and timers behind one epoll descriptor.
 *
 * The kernel wakes a supervisor on the trapped thread's own CPU, but only one that waits on the
 * notify descriptor itself: the hint does not pass through epoll. So for an embedder that uses
 * pollfds, the few busy notify descriptors leave the epoll set and are polled beside it.
 */
#include "sys/loop.h"

#include <sys/eventfd.h>
#include <sys/timerfd.h>

#include "sys/fd.h"

enum {
	BATCH = 64,
	MAX_DIRECT = B4NS_POLLFDS_MAX - 1,
	QUIET_AFTER_US = 100000,
};

struct watch {
	struct loop *loop;
	guint64 id; /* epoll carries this: a handler may free a watch that is later in the batch */
	enum watch_kind kind;
	int fd;
	uint32_t events;
	watch_fn ready;
	void *data;
	gint64 last_ready;
	struct timer *rest;
};

struct timer {
	gint64 when;
	timer_fn fire;
	void *data;
	struct timer **handle;
	GSequenceIter *position;
};

struct loop {
	int epoll;
	int clock;
	int bell; /* an eventfd */
	struct watch *clock_watch, *bell_watch;
	timer_fn woken;
	void *data;
	gint64 armed_for;
	guint64 last_id;
	GHashTable *watches;
	GSequence *timers;
	GPtrArray *direct;
};

static int control(struct watch *watch, int operation)
{
	struct epoll_event event = { .events = watch->events, .data.u64 = watch->id };

	return epoll_ctl(watch->loop->epoll, operation, watch->fd, &event);
}

static int add_to_epoll(struct watch *watch)
{
	return control(watch, EPOLL_CTL_ADD);
}

static void withdraw(struct watch *watch)
{
	if (!g_ptr_array_remove_fast(watch->loop->direct, watch))
		control(watch, EPOLL_CTL_DEL);
}

struct watch *watch_new(struct loop *loop, enum watch_kind kind, int fd, uint32_t events,
			watch_fn ready, void *data)
{
	g_autofree struct watch *watch = g_new(struct watch, 1);

	*watch = (struct watch){ .loop = loop,
				 .id = ++loop->last_id,
				 .kind = kind,
				 .fd = fd,
				 .events = events,
				 .ready = ready,
				 .data = data };
	if (add_to_epoll(watch) < 0)
		return NULL;
	g_hash_table_insert(loop->watches, &watch->id, watch);
	return g_steal_pointer(&watch);
}

void watch_free(struct watch *watch)
{
	if (!watch)
		return;
	withdraw(watch);
	timer_cancel(&watch->rest);
	g_hash_table_remove(watch->loop->watches, &watch->id);
	g_free(watch);
}

void watch_again(struct watch *watch)
{
	control(watch, EPOLL_CTL_MOD);
}

static void end_rest(void *data)
{
	if (add_to_epoll(data) < 0)
		watch_rest(data, QUIET_AFTER_US);
}

void watch_rest(struct watch *watch, gint64 microseconds)
{
	withdraw(watch);
	timer_start(watch->loop, &watch->rest, g_get_monotonic_time() + microseconds, end_rest,
		    watch);
}

bool watch_is_resting(const struct watch *watch)
{
	return watch->rest;
}

void watch_end_rest(struct watch *watch)
{
	timer_cancel(&watch->rest);
	end_rest(watch);
}

static struct timer *first_timer(const struct loop *loop)
{
	if (g_sequence_is_empty(loop->timers))
		return NULL;
	return g_sequence_get(g_sequence_get_begin_iter(loop->timers));
}

/* A cancelled timer leaves the clock armed: one early wake-up is cheaper than a call each time. */
static void arm_clock(struct loop *loop)
{
	const struct timer *first = first_timer(loop);
	struct itimerspec setting = { 0 };

	if (!first || first->when >= loop->armed_for)
		return;
	setting.it_value.tv_sec = first->when / G_USEC_PER_SEC;
	setting.it_value.tv_nsec = first->when % G_USEC_PER_SEC * 1000;
	timerfd_settime(loop->clock, TFD_TIMER_ABSTIME, &setting, NULL);
	loop->armed_for = first->when;
}

static int compare_timers(const void *a, const void *b, G_GNUC_UNUSED void *data)
{
	const struct timer *first = a, *second = b;

	return (first->when > second->when) - (first->when < second->when);
}

void timer_start(struct loop *loop, struct timer **handle, gint64 when, timer_fn fire, void *data)
{
	struct timer *timer = g_new(struct timer, 1);

	timer_cancel(handle);
	*timer = (struct timer){ .when = when, .fire = fire, .data = data, .handle = handle };
	timer->position = g_sequence_insert_sorted(loop->timers, timer, compare_timers, NULL);
	*handle = timer;
	arm_clock(loop);
}

void timer_cancel(struct timer **handle)
{
	if (*handle)
		g_sequence_remove((*handle)->position);
	*handle = NULL;
}

static void fire_timers(void *data, G_GNUC_UNUSED uint32_t events)
{
	struct loop *loop = data;
	gint64 now = g_get_monotonic_time();
	const struct timer *first;
	uint64_t ticks;

	if (read(loop->clock, &ticks, sizeof(ticks)) < 0)
		return;
	while ((first = first_timer(loop)) && first->when <= now) {
		struct timer due = *first;

		timer_cancel(due.handle);
		due.fire(due.data);
	}
	loop->armed_for = G_MAXINT64;
	arm_clock(loop);
}

static void hear_bell(void *data, G_GNUC_UNUSED uint32_t events)
{
	struct loop *loop = data;
	eventfd_t count;

	if (eventfd_read(loop->bell, &count) == 0)
		loop->woken(loop->data);
}

void loop_wake(struct loop *loop)
{
	eventfd_write(loop->bell, 1);
}

struct loop *loop_new(timer_fn woken, void *data)
{
	struct loop *loop = g_new0(struct loop, 1);

	loop->woken = woken;
	loop->data = data;
	loop->armed_for = G_MAXINT64;
	loop->watches = g_hash_table_new(g_int64_hash, g_int64_equal);
	loop->timers = g_sequence_new(g_free);
	loop->direct = g_ptr_array_new();
	loop->epoll = epoll_create1(EPOLL_CLOEXEC);
	loop->clock = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
	loop->bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (loop->epoll >= 0 && loop->clock >= 0 && loop->bell >= 0)
		loop->clock_watch =
			watch_new(loop, WATCH_EVENTS, loop->clock, EPOLLIN, fire_timers, loop);
	if (loop->clock_watch)
		loop->bell_watch =
			watch_new(loop, WATCH_EVENTS, loop->bell, EPOLLIN, hear_bell, loop);
	if (!loop->bell_watch)
		g_clear_pointer(&loop, loop_free);
	return loop;
}

void loop_free(struct loop *loop)
{
	watch_free(loop->clock_watch);
	watch_free(loop->bell_watch);
	fd_clear(&loop->bell);
	fd_clear(&loop->clock);
	fd_clear(&loop->epoll);
	g_hash_table_unref(loop->watches);
	g_sequence_free(loop->timers);
	g_ptr_array_unref(loop->direct);
	g_free(loop);
}

int loop_get_fd(const struct loop *loop)
{
	return loop->epoll;
}

bool loop_has_work(const struct loop *loop)
{
	return poll(&(struct pollfd){ .fd = loop->epoll, .events = POLLIN }, 1, 0) != 0;
}

/* Gives the watch a place among the directly polled, if one is free or has gone quiet. */
static void promote(struct loop *loop, struct watch *watch)
{
	watch->last_ready = g_get_monotonic_time();
	for (guint i = 0; i < loop->direct->len; i++) {
		struct watch *other = loop->direct->pdata[i];

		if (watch->last_ready - other->last_ready > QUIET_AFTER_US &&
		    add_to_epoll(other) == 0)
			g_ptr_array_remove_index_fast(loop->direct, i--);
	}
	if (loop->direct->len < MAX_DIRECT) {
		withdraw(watch);
		g_ptr_array_add(loop->direct, watch);
	}
}

static int serve_epoll(struct loop *loop, enum watch_kind last, bool may_promote)
{
	struct epoll_event events[BATCH];
	int count = epoll_wait(loop->epoll, events, BATCH, 0);

	if (count < 0)
		return errno == EINTR ? 0 : -errno;
	/* Calls go last: each is judged by the routes that its program has just set. */
	for (enum watch_kind kind = WATCH_EVENTS; kind <= last; kind++) {
		for (int i = 0; i < count; i++) {
			guint64 id = events[i].data.u64;
			struct watch *watch = g_hash_table_lookup(loop->watches, &id);

			if (!watch || watch->kind != kind || watch->rest)
				continue;
			if (kind == WATCH_CALLS && may_promote)
				promote(loop, watch);
			watch->ready(watch->data, events[i].events);
		}
	}
	return 0;
}

int loop_dispatch(struct loop *loop)
{
	return serve_epoll(loop, WATCH_CALLS, false);
}

void loop_dispatch_events(struct loop *loop)
{
	serve_epoll(loop, WATCH_EVENTS, false);
}

/* The epoll descriptor goes last, so that poll() looks at it after it has seen a call. */
size_t loop_fill_pollfds(struct loop *loop, struct pollfd *fds)
{
	size_t count = 0;

	for (; count < loop->direct->len; count++) {
		const struct watch *watch = loop->direct->pdata[count];

		fds[count] = (struct pollfd){ .fd = watch->fd, .events = (short)watch->events };
	}
	fds[count] = (struct pollfd){ .fd = loop->epoll, .events = POLLIN };
	return count + 1;
}

int loop_dispatch_pollfds(struct loop *loop, const struct pollfd *fds, size_t count)
{
	guint64 newest = loop->last_id;
	int result = 0;

	if (count > 0 && fds[count - 1].revents)
		result = serve_epoll(loop, WATCH_CALLS, true);
	for (size_t i = 0; i + 1 < count; i++) {
		for (guint k = 0; fds[i].revents && k < loop->direct->len; k++) {
			struct watch *watch = loop->direct->pdata[k];

			if (watch->fd != fds[i].fd || watch->id > newest)
				continue;
			watch->last_ready = g_get_monotonic_time();
			watch->ready(watch->data, (uint32_t)fds[i].revents);
			break;
		}
	}
	return result;
}
