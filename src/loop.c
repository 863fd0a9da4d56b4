/* A descriptor and a deadline as one source of a GLib main context. */
#include "loop.h"

#include <malloc.h>
#include <stdbool.h>

enum { TRIM_US = 100 * 1000 };

struct watch {
	GSource source;
	int fd;
	void *tag; /* NULL while fd is not polled, or a hang-up would wake us all the same */
	void (*handle)(void *data);
	void *data;
	bool resting;
};

/* Not the default context, which a forked worker would inherit with all that was in it. */
static GMainContext *main_context;
static GSource *trimmer;

static void trim(G_GNUC_UNUSED void *unused)
{
#ifdef __GLIBC__
	malloc_trim(0);
#endif
}

void loop_trim_soon(void)
{
	if (g_source_get_ready_time(trimmer) < 0)
		loop_wait(trimmer, 0, g_get_monotonic_time() + TRIM_US);
}

void loop_open(void)
{
	main_context = g_main_context_new();
	trimmer = loop_watch(-1, trim, NULL);
}

void loop_close(void)
{
	g_clear_pointer(&main_context, g_main_context_unref);
}

void loop_iterate(void)
{
	g_main_context_iteration(main_context, TRUE);
}

static gboolean dispatch(GSource *source, G_GNUC_UNUSED GSourceFunc callback,
			 G_GNUC_UNUSED void *data)
{
	struct watch *watch = (struct watch *)source;

	if (g_source_get_ready_time(source) <= g_source_get_time(source))
		g_source_set_ready_time(source, -1);
	if (watch->resting)
		loop_wait(source, G_IO_IN, 0);
	else
		watch->handle(watch->data);
	return G_SOURCE_CONTINUE;
}

GSource *loop_watch(int fd, void (*handle)(void *data), void *data)
{
	static GSourceFuncs functions = { .dispatch = dispatch };
	GSource *source = g_source_new(&functions, sizeof(struct watch));
	struct watch *watch = (struct watch *)source;

	watch->fd = fd;
	watch->handle = handle;
	watch->data = data;
	loop_wait(source, G_IO_IN, 0);
	g_source_attach(source, main_context);
	g_source_unref(source);
	return source;
}

void loop_wait(GSource *source, GIOCondition events, gint64 deadline)
{
	struct watch *watch = (struct watch *)source;

	if (watch->tag)
		g_source_remove_unix_fd(source, watch->tag);
	watch->tag =
		events && watch->fd >= 0 ? g_source_add_unix_fd(source, watch->fd, events) : NULL;
	watch->resting = false;
	g_source_set_ready_time(source, deadline ? deadline : -1);
}

void loop_rest(gint64 microseconds)
{
	GSource *source = g_main_current_source();

	loop_wait(source, 0, g_get_monotonic_time() + microseconds);
	((struct watch *)source)->resting = true;
}

void loop_unwatch(GSource **watch)
{
	g_clear_pointer(watch, g_source_destroy);
}
