#pragma once

#include <glib.h>
#include <stdint.h>
#include <sys/epoll.h>

#include "bypass4netns.h"

struct loop;
struct timer;
struct watch;

typedef void (*watch_fn)(void *data, uint32_t events);
typedef void (*timer_fn)(void *data);

enum watch_kind {
	WATCH_EVENTS,
	WATCH_CLIENTS, /* a port: its clients are judged by the rules that those have told of */
	WATCH_CALLS,   /* a notify descriptor: served after the others, polled directly when busy */
};

/* woken runs in a dispatch after loop_wake(). Returns NULL and sets errno on failure. */
struct loop *loop_new(timer_fn woken, void *data);
/* The one function here that any thread may call. */
void loop_wake(struct loop *loop);
void loop_free(struct loop *loop);
int loop_get_fd(const struct loop *loop);
bool loop_has_work(const struct loop *loop);
int loop_dispatch(struct loop *loop);
/* Serves only WATCH_EVENTS, so the handler of a call may use this. */
void loop_dispatch_events(struct loop *loop);
size_t loop_fill_pollfds(struct loop *loop, struct pollfd *fds);
int loop_dispatch_pollfds(struct loop *loop, const struct pollfd *fds, size_t count);

/* Returns NULL and sets errno on failure. Free the watch before closing its descriptor. */
struct watch *watch_new(struct loop *loop, enum watch_kind kind, int fd, uint32_t events,
			watch_fn ready, void *data);
void watch_free(struct watch *watch);
/* Has an edge-triggered descriptor reported again if it is still ready. */
void watch_again(struct watch *watch);
/* Looks away from the descriptor for a while. */
void watch_rest(struct watch *watch, gint64 microseconds);
bool watch_is_resting(const struct watch *watch);
void watch_end_rest(struct watch *watch);

/* Fires once, at a g_get_monotonic_time(). *handle is the timer until it fires or is cancelled. */
void timer_start(struct loop *loop, struct timer **handle, gint64 when, timer_fn fire, void *data);
void timer_cancel(struct timer **handle);
