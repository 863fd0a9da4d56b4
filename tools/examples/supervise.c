/*
 * A complete supervisor: it serves every container that crun or runc hands over to its socket.
 *
 *   cc supervise.c -o supervise $(pkg-config --cflags --libs bypass4netns-oci)
 *   ./supervise $XDG_RUNTIME_DIR/supervise.sock deny 10.0.0.0/8 &
 *   b4ns-seccomp-gen --listener=$XDG_RUNTIME_DIR/supervise.sock --config=config.json
 *   crun run example
 *
 * The settings on the command line hold for all containers. Each adds its own, such as published
 * ports, from its annotations and listenerMetadata. Once a container's supervisor has gone, its
 * trapped calls fail with ENOSYS. So after SIGTERM or SIGINT this program takes no new containers,
 * but exits only when the last one has ended.
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <bypass4netns-oci.h>
#include <err.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <sys/signalfd.h>

static void print_message(enum b4ns_log_level level, const char *message, void *data)
{
	(void)data;
	warnx("%s: %s", level == B4NS_LOG_ERROR ? "error" : "warning", message);
}

/* Returns a descriptor that becomes readable when we are asked to stop. */
static int prepare_process(void)
{
	struct rlimit files;
	sigset_t stops;

	/* The library needs descriptors for every container, published port and waiting call. */
	if (getrlimit(RLIMIT_NOFILE, &files) == 0)
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){ files.rlim_max, files.rlim_max });
	signal(SIGPIPE, SIG_IGN);
	signal(SIGHUP, SIG_IGN);
	sigemptyset(&stops);
	sigaddset(&stops, SIGTERM);
	sigaddset(&stops, SIGINT);
	sigprocmask(SIG_BLOCK, &stops, NULL);
	return signalfd(-1, &stops, SFD_CLOEXEC);
}

static void serve(struct b4ns_context *context, struct b4ns_oci_listener *listener, int stop)
{
	int own = epoll_create1(EPOLL_CLOEXEC), runtimes = b4ns_oci_listener_get_fd(listener);
	struct epoll_event event = { .events = EPOLLIN };

	if (epoll_ctl(own, EPOLL_CTL_ADD, runtimes, &event) < 0 ||
	    epoll_ctl(own, EPOLL_CTL_ADD, stop, &event) < 0)
		err(1, "cannot wait for runtimes and signals");
	while (poll(&(struct pollfd){ stop, POLLIN, 0 }, 1, 0) != 1) {
		b4ns_context_run(context, own);
		b4ns_oci_listener_dispatch(listener);
	}
	b4ns_oci_listener_free(listener);
	while (b4ns_context_get_container(context, 0))
		b4ns_context_run(context, -1);
}

int main(int argc, char **argv)
{
	struct b4ns_oci_listener *listener;
	struct b4ns_context *context;
	struct b4ns_config *config;
	int stop = prepare_process(), result;

	if (argc % 2)
		errx(2, "usage: supervise SOCKET [KEY VALUE]...");
	result = b4ns_context_new(&context);
	if (result < 0)
		errx(1, "cannot start: %s",
		     b4ns_missing_feature() ? b4ns_missing_feature() : strerror(-result));
	b4ns_context_set_log(context, B4NS_LOG_WARNING, print_message, NULL);
	/* A container can make a socket block while the library uses it. A signal ends that. */
	b4ns_context_set_alarm(context, SIGRTMAX);

	config = b4ns_config_new(context, NULL);
	for (int i = 2; i < argc; i += 2)
		if (b4ns_config_set(config, argv[i], argv[i + 1]) < 0)
			errx(2, "%s", b4ns_config_get_error(config));
	result = b4ns_oci_listener_new(context, config, argv[1], print_message, NULL, &listener);
	if (result < 0)
		errx(1, "cannot listen on %s: %s", argv[1], strerror(-result));
	puts("listening");
	fflush(stdout);

	serve(context, listener, stop);
	b4ns_config_unref(config);
	b4ns_context_free(context);
	return 0;
}
