/*
 * libbypass4netns as a GSource, in a monitor of one container such as conmon is.
 *
 *   cc glib-monitor.c -o glib-monitor $(pkg-config --cflags --libs bypass4netns glib-2.0)
 *   ./glib-monitor /tmp/monitor.sock publish 8080:80 &
 *   b4ns-seccomp-gen --listener=/tmp/monitor.sock     # linux.seccomp of config.json
 *   crun run ...
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <bypass4netns.h>
#include <err.h>
#include <glib-unix.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <sys/un.h>

/* ---- The source: copy this part ---- */

struct source {
	GSource base;
	struct b4ns_context *context;
};

static void interrupt(G_GNUC_UNUSED int signal)
{
}

/* A hostile thread can make a socket block while the library works on it. A signal ends that. */
static void set_alarm(suseconds_t microseconds)
{
	struct timeval period = { 0, microseconds };

	setitimer(ITIMER_REAL, &(struct itimerval){ period, period }, NULL);
}

static gboolean source_dispatch(GSource *source, G_GNUC_UNUSED GSourceFunc callback,
				G_GNUC_UNUSED void *data)
{
	set_alarm(10000);
	b4ns_context_dispatch(((struct source *)source)->context);
	set_alarm(0);
	return G_SOURCE_CONTINUE;
}

/* The library's timers are behind its descriptor too, so there is nothing to prepare or check. */
static GSource *source_new(struct b4ns_context *context)
{
	static GSourceFuncs functions = { .dispatch = source_dispatch };
	GSource *source = g_source_new(&functions, sizeof(struct source));

	((struct source *)source)->context = context;
	g_source_add_unix_fd(source, b4ns_context_get_fd(context), G_IO_IN);
	sigaction(SIGALRM, &(struct sigaction){ .sa_handler = interrupt }, NULL);
	return source;
}

/* ---- The monitor ---- */

struct monitor {
	GMainLoop *loop;
	struct b4ns_context *context;
	struct b4ns_config *config;
	struct b4ns_container *container;
};

/* The first filter is the container's, and any other an exec's. */
static void supervise(struct monitor *monitor, int notify_fd)
{
	int result = monitor->container ?
			     b4ns_container_add_notify_fd(monitor->container, notify_fd) :
			     b4ns_container_attach(monitor->context, monitor->config, notify_fd, 0,
						   0, &monitor->container);

	if (result < 0)
		warnx("cannot supervise a filter: %s", g_strerror(-result));
}

/* The descriptor comes with some JSON, which has no news for one who knows the container. */
static gboolean on_message(int link, G_GNUC_UNUSED GIOCondition condition, void *monitor)
{
	union {
		struct cmsghdr header;
		char room[CMSG_SPACE(sizeof(int))];
	} control;
	char text[4096];
	struct msghdr message = { .msg_iov = &(struct iovec){ text, sizeof(text) },
				  .msg_iovlen = 1,
				  .msg_control = &control,
				  .msg_controllen = CMSG_LEN(sizeof(int)) };
	int fd;

	if (recvmsg(link, &message, MSG_CMSG_CLOEXEC) <= 0) {
		close(link);
		return G_SOURCE_REMOVE;
	}
	if (CMSG_FIRSTHDR(&message)) {
		memcpy(&fd, CMSG_DATA(&control.header), sizeof(fd));
		supervise(monitor, fd);
		close(fd);
	}
	return G_SOURCE_CONTINUE;
}

static gboolean on_runtime(int listener, G_GNUC_UNUSED GIOCondition condition, void *monitor)
{
	int link = accept4(listener, NULL, NULL, SOCK_CLOEXEC);

	if (link >= 0)
		g_unix_fd_add(link, G_IO_IN | G_IO_HUP, on_message, monitor);
	return G_SOURCE_CONTINUE;
}

static void on_event(const struct b4ns_event *event, void *monitor)
{
	if (b4ns_event_get_type(event) == B4NS_EVENT_DETACHED)
		g_main_loop_quit(((struct monitor *)monitor)->loop);
}

static int listen_at(const char *path)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

	if (g_strlcpy(address.sun_path, path, sizeof(address.sun_path)) >= sizeof(address.sun_path))
		errx(2, "%s: too long for a socket", path);
	umask(077);
	if (bind(fd, (struct sockaddr *)&address, sizeof(address)) < 0 || listen(fd, 16) < 0)
		err(1, "%s", path);
	return fd;
}

int main(int argc, char **argv)
{
	struct monitor monitor = { .loop = g_main_loop_new(NULL, FALSE) };
	GSource *source;

	if (argc % 2)
		errx(2, "usage: glib-monitor SOCKET [KEY VALUE]...");
	if (b4ns_context_new(&monitor.context) < 0)
		errx(1, "cannot start");
	b4ns_context_set_event_handler(monitor.context, on_event, &monitor);
	monitor.config = b4ns_config_new(monitor.context, NULL);
	for (int i = 2; i < argc; i += 2)
		if (b4ns_config_set(monitor.config, argv[i], argv[i + 1]) < 0)
			errx(1, "%s", b4ns_config_get_error(monitor.config));

	source = source_new(monitor.context);
	g_source_attach(source, NULL);
	g_unix_fd_add(listen_at(argv[1]), G_IO_IN, on_runtime, &monitor);
	puts("listening");
	fflush(stdout);
	g_main_loop_run(monitor.loop);

	printf("switched %" G_GUINT64_FORMAT " connections\n",
	       b4ns_container_get_counter(monitor.container, B4NS_COUNTER_CONNECTS));
	unlink(argv[1]);
	g_source_destroy(source);
	g_source_unref(source);
	b4ns_container_unref(monitor.container);
	b4ns_config_unref(monitor.config);
	b4ns_context_free(monitor.context);
	g_main_loop_unref(monitor.loop);
	return 0;
}
