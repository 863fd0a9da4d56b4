/* A thread for each container, so that none waits for another, or for a client of the API. */
#include "threads.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/cli.h"

enum { STACK_SIZE = 512 * 1024, PATIENCE_US = 2 * G_USEC_PER_SEC };

static atomic_uint running;
/* Each thread joins the one that ended before it, so whoever joins this one has outlived all. */
static _Atomic pthread_t last_ended;

static void join_last(pthread_t next)
{
	pthread_t last = atomic_exchange(&last_ended, next);

	if (last)
		pthread_join(last, NULL);
}

/*
 * A program waits for each of our short bursts of work, and until we have received its call a
 * signal can cancel that. From Linux 6.12 on, a thread that asks for short time slices is run
 * sooner.
 */
static void ask_for_short_slices(void)
{
	enum { SHORTEST_NS = 100 * 1000 };
	struct {
		uint32_t size, policy;
		uint64_t flags;
		int32_t nice;
		uint32_t priority;
		uint64_t runtime, deadline, period;
	} attributes;

	if (syscall(SYS_sched_getattr, 0, &attributes, sizeof(attributes), 0) < 0 ||
	    attributes.policy != SCHED_OTHER)
		return;
	attributes.runtime = SHORTEST_NS;
	syscall(SYS_sched_setattr, 0, &attributes, 0);
}

static void *serve(void *container)
{
	ask_for_short_slices();
	b4ns_container_serve(container);
	b4ns_container_unref(container);
	join_last(pthread_self());
	running--;
	return NULL;
}

void threads_start(struct b4ns_container *container)
{
	int error = -b4ns_container_set_threaded(container, true);
	pthread_attr_t attributes;
	pthread_t thread;

	if (!error) {
		pthread_attr_init(&attributes);
		pthread_attr_setstacksize(&attributes, STACK_SIZE);
		running++;
		error = pthread_create(&thread, &attributes, serve, b4ns_container_ref(container));
		pthread_attr_destroy(&attributes);
		if (!error)
			return;
		running--;
		b4ns_container_unref(container);
		b4ns_container_set_threaded(container, false);
	}
	cli_say(B4NS_LOG_WARNING, "%s: it may have to wait for others, as it has no thread: %s",
		b4ns_container_get_name(container), g_strerror(error));
}

GPtrArray *threads_stop(struct b4ns_context *context, bool *all_ended)
{
	GPtrArray *stopped = g_ptr_array_new();
	struct b4ns_container *container;
	gint64 deadline;

	for (size_t i = 0; (container = b4ns_context_get_container(context, i)); i++)
		if (b4ns_container_set_threaded(container, false) == 0)
			g_ptr_array_add(stopped, container);
	deadline = g_get_monotonic_time() + PATIENCE_US;
	while (!(*all_ended = !running) && g_get_monotonic_time() < deadline)
		g_usleep(200);
	/* A thread that is exiting still takes locks, such as the allocator's. */
	join_last(0);
	return stopped;
}

void threads_reset(void)
{
	running = 0;
	last_ended = 0;
}
