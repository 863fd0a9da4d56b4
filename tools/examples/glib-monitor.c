/*
 * libbypass4netns as a GSource, in a monitor of one container.
 *
 *   cc glib-monitor.c -o glib-monitor $(pkg-config --cflags --libs bypass4netns-oci glib-2.0)
 *   ./glib-monitor /tmp/monitor.sock publish 8080:80 &
 *   b4ns-seccomp-gen --listener=/tmp/monitor.sock --config=config.json
 *   crun run ...
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <bypass4netns-oci.h>
#include <err.h>
#include <glib-unix.h>
#include <stdio.h>

/* ---- The source: copy this part ---- */

struct source {
	GSource base;
	struct b4ns_context *context;
};

static gboolean source_dispatch(GSource *source, G_GNUC_UNUSED GSourceFunc callback,
				G_GNUC_UNUSED void *data)
{
	b4ns_context_dispatch(((struct source *)source)->context);
	return G_SOURCE_CONTINUE;
}

/* The library's timers are behind its descriptor too, so there is nothing to prepare or check. */
static GSource *source_new(struct b4ns_context *context)
{
	static GSourceFuncs functions = { .dispatch = source_dispatch };
	GSource *source = g_source_new(&functions, sizeof(struct source));

	((struct source *)source)->context = context;
	g_source_add_unix_fd(source, b4ns_context_get_fd(context), G_IO_IN);
	/* A container can make a socket block while the library uses it. A signal ends that. */
	b4ns_context_set_alarm(context, SIGRTMAX);
	return source;
}

/* ---- The monitor ---- */

static gboolean on_runtime(G_GNUC_UNUSED int fd, G_GNUC_UNUSED GIOCondition condition,
			   void *listener)
{
	b4ns_oci_listener_dispatch(listener);
	return G_SOURCE_CONTINUE;
}

static void on_message(G_GNUC_UNUSED enum b4ns_log_level level, const char *message,
		       G_GNUC_UNUSED void *data)
{
	warnx("%s", message);
}

static void on_event(const struct b4ns_event *event, void *loop)
{
	if (b4ns_event_get_type(event) != B4NS_EVENT_DETACHED)
		return;
	printf("switched %" G_GUINT64_FORMAT " connections\n",
	       b4ns_container_get_counter(b4ns_event_get_container(event), B4NS_COUNTER_CONNECTS));
	g_main_loop_quit(loop);
}

int main(int argc, char **argv)
{
	g_autoptr(GMainLoop) loop = g_main_loop_new(NULL, FALSE);
	struct b4ns_oci_listener *listener;
	struct b4ns_context *context;
	struct b4ns_config *config;
	GSource *source;
	guint watch;
	int result;

	if (argc % 2)
		errx(2, "usage: glib-monitor SOCKET [KEY VALUE]...");
	if ((result = b4ns_context_new(&context)) < 0)
		errx(1, "cannot start: %s", g_strerror(-result));
	b4ns_context_set_event_handler(context, on_event, loop);
	config = b4ns_config_new(context, NULL);
	for (int i = 2; i < argc; i += 2)
		if (b4ns_config_set(config, argv[i], argv[i + 1]) < 0)
			errx(1, "%s", b4ns_config_get_error(config));
	result = b4ns_oci_listener_new(context, config, argv[1], on_message, NULL, &listener);
	if (result < 0)
		errx(1, "cannot listen on %s: %s", argv[1], g_strerror(-result));

	source = source_new(context);
	g_source_attach(source, NULL);
	watch = g_unix_fd_add(b4ns_oci_listener_get_fd(listener), G_IO_IN, on_runtime, listener);
	puts("listening");
	fflush(stdout);
	g_main_loop_run(loop);

	g_source_remove(watch);
	g_source_destroy(source);
	g_source_unref(source);
	b4ns_oci_listener_free(listener);
	b4ns_config_unref(config);
	b4ns_context_free(context);
	return 0;
}
