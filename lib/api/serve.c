/* The ways to drive the library: from the embedder's loop, from ours, or from a container's thread.
 */
#include "api/life.h"
#include "calls/dispatch.h"
#include "notify/decode.h"
#include "sys/alarm.h"
#include "sys/fd.h"

/* In a thread of its own, a container keeps only itself waiting. */
enum { ALARM_MS = 10, THREAD_ALARM_MS = 100 };

int b4ns_context_set_alarm(struct b4ns_context *context, int signal)
{
	int result = signal ? alarm_install(signal) : 0;

	if (result == 0)
		context->alarm_signal = signal;
	return result;
}

static void begin_guard(const struct b4ns_context *context, struct alarm *alarm)
{
	alarm_begin(alarm, context->alarm_signal, ALARM_MS);
	alarm_work(alarm);
}

int b4ns_context_get_fd(const struct b4ns_context *context)
{
	return loop_get_fd(context->loop);
}

int b4ns_context_dispatch(struct b4ns_context *context)
{
	g_auto(alarm_t) alarm;

	begin_guard(context, &alarm);
	return loop_dispatch(context->loop);
}

size_t b4ns_context_fill_pollfds(struct b4ns_context *context, struct pollfd fds[B4NS_POLLFDS_MAX])
{
	return loop_fill_pollfds(context->loop, fds);
}

int b4ns_context_dispatch_pollfds(struct b4ns_context *context, const struct pollfd *fds,
				  size_t count)
{
	g_auto(alarm_t) alarm;

	begin_guard(context, &alarm);
	return loop_dispatch_pollfds(context->loop, fds, count);
}

/* Returns whether there is work. */
static bool wait_for_work(struct alarm *alarm, struct pollfd *fds, size_t count)
{
	bool ready = poll(fds, count, -1) > 0;

	if (ready)
		alarm_work(alarm);
	else
		alarm_idle(alarm);
	return ready;
}

int b4ns_context_run(struct b4ns_context *context, int fd)
{
	g_auto(alarm_t) alarm;
	struct pollfd fds[B4NS_POLLFDS_MAX + 1];

	alarm_begin(&alarm, context->alarm_signal, ALARM_MS);
	context->has_detached = false;
	while (!context->has_detached) {
		size_t count = loop_fill_pollfds(context->loop, fds);
		int result;

		fds[count] = (struct pollfd){ .fd = fd, .events = POLLIN };
		if (!wait_for_work(&alarm, fds, count + 1))
			continue;
		result = loop_dispatch_pollfds(context->loop, fds, count);
		if (result < 0 || fds[count].revents)
			return result < 0 ? result : 1;
	}
	return 0;
}

int b4ns_container_set_threaded(struct b4ns_container *container, bool threaded)
{
	auto_unlock lock = NULL;
	int result = life_enter(container, &lock);

	if (result < 0)
		return result;
	loop_wake(container->loop);
	return life_share_loop(container, !threaded);
}

/* Does the work that fds has, and fills it anew. Returns the new count, or 0 to stop. */
static size_t serve_once(struct b4ns_container *container, struct pollfd *fds, size_t count)
{
	WITH_LOCK(&container->lock);

	if (container->has_ended || container->life->in_context)
		return 0;
	loop_dispatch_pollfds(container->loop, fds, count);
	return container->has_ended ? 0 : loop_fill_pollfds(container->loop, fds);
}

void b4ns_container_serve(struct b4ns_container *container)
{
	g_auto(alarm_t) alarm;
	struct pollfd fds[B4NS_POLLFDS_MAX];
	size_t count = 0;

	alarm_begin(&alarm, container->context->alarm_signal, THREAD_ALARM_MS);
	while ((count = serve_once(container, fds, count)))
		while (!wait_for_work(&alarm, fds, count))
			;
}

static int handle_request(struct b4ns_container *container, int notify_fd,
			  const struct seccomp_notif *request)
{
	struct channel *channel = NULL;
	auto_unlock lock = NULL;
	struct slot *slot;
	int result = life_enter(container, &lock);

	if (result < 0 || container->has_ended)
		return result < 0 ? result : -ESRCH;
	for (guint i = 0; i < container->channels->all->len; i++) {
		struct channel *candidate = container->channels->all->pdata[i];

		if (candidate->embedders_fd == notify_fd)
			channel = candidate;
	}
	if (!channel)
		return -EBADF;
	if (!decode_is_ours(container->channels, &request->data))
		return 0;
	slot = channel_take_slot(channel);
	slot->request = *request;
	calls_handle(channel, slot);
	return 1;
}

int b4ns_container_handle_request(struct b4ns_container *container, int notify_fd,
				  const struct seccomp_notif *request)
{
	g_auto(alarm_t) alarm;
	int result;

	begin_guard(container->context, &alarm);
	/* The routes must be fresh. This may detach the container, and drop its last reference. */
	b4ns_container_ref(container);
	loop_dispatch(container->context->loop);
	result = handle_request(container, notify_fd, request);
	b4ns_container_unref(container);
	return result;
}
