/* The serving process: its start, its loop and its end. */
#include "worker.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/cli.h"
#include "common/passing.h"
#include "common/turn.h"
#include "endpoint.h"
#include "fdstore.h"
#include "handover.h"
#include "keeper.h"
#include "sandbox.h"

enum source { FROM_RUNTIMES, FROM_SIGNALS, FROM_EXIT_FD, FROM_KEEPER };

enum ending {
	NOT_ENDING,
	END_LEAVING_CONTAINERS, /* to a stand-in, or to the next daemon */
	END_FOR_GOOD,
};

struct worker {
	const struct options *options;
	struct b4ns_context *context;
	struct b4ns_config *config;
	struct handovers *handovers;
	int epoll, signals;
	int listener;	     /* -1 in a stand-in that only sees the last containers out */
	bool activated;	     /* the listener is systemd's */
	int keeper, systemd; /* links; -1 for none */
	bool systemd_stores;
};

static void watch(const struct worker *worker, int fd, enum source source)
{
	struct epoll_event event = { EPOLLIN, { .u32 = source } };

	if (epoll_ctl(worker->epoll, EPOLL_CTL_ADD, fd, &event) == 0)
		return;
	if (source == FROM_EXIT_FD)
		cli_die(EXIT_USAGE, "bad --exit-fd '%d': it is not a pipe or a socket", fd);
	cli_die(EXIT_CANNOT_START, "cannot wait for events: %s", g_strerror(errno));
}

static void store_descriptor(const char *name, int fd, void *data)
{
	const struct worker *worker = data;

	fdstore_send(worker->systemd_stores ? worker->systemd : worker->keeper, name, fd);
}

static void start_keeper(struct worker *worker)
{
	worker->keeper = keeper_start(worker->options);
	if (worker->keeper < 0)
		cli_say(B4NS_LOG_WARNING, "containers will not survive a crash: no keeper: %s",
			g_strerror(-worker->keeper));
}

static void connect_store(struct worker *worker)
{
	b4ns_context_set_store(worker->context, store_descriptor, worker);
	if (worker->keeper < 0)
		return;
	watch(worker, worker->keeper, FROM_KEEPER);
	if (worker->listener >= 0)
		fdstore_send(worker->keeper, FDSTORE_LISTENER, worker->listener);
}

static void replace_keeper(struct worker *worker)
{
	cli_say(B4NS_LOG_WARNING, "the keeper has died; starting another");
	epoll_ctl(worker->epoll, EPOLL_CTL_DEL, worker->keeper, NULL);
	close(worker->keeper);
	/* Its socket may be the last thing that it closes. */
	g_usleep(20000);
	while (waitpid(-1, NULL, WNOHANG) > 0)
		;
	start_keeper(worker);
	connect_store(worker);
}

static void make_context(struct worker *worker, GHashTable *store)
{
	const struct options *options = worker->options;
	g_autoptr(GList) names = g_hash_table_get_keys(store);

	worker->context = cli_new_context(EXIT_CANNOT_START);
	b4ns_context_set_log(worker->context, options->debug ? B4NS_LOG_DEBUG : B4NS_LOG_INFO,
			     cli_log, NULL);
	for (const GList *item = names; item; item = item->next) {
		g_autofree char *name = g_strdup(item->data);

		b4ns_context_restore(worker->context, name, fdstore_take(store, name));
	}
	worker->config = b4ns_config_new(worker->context, NULL);
	b4ns_config_set_ignore_bind(worker->config, options->ignore_bind);
	cli_configure(worker->config, "strict", options->strict, EXIT_CANNOT_START);
	cli_configure(worker->config, "ignore", options->ignore, EXIT_CANNOT_START);
	cli_configure(worker->config, "publish", options->publish, EXIT_CANNOT_START);
}

/* Before anything is made or taken over. With ignore-bind, ports are read but not reserved. */
static void check_options(const struct options *options)
{
	struct options dry = *options;
	struct worker worker = { .options = &dry };
	g_autoptr(GHashTable) nothing = fdstore_new();

	dry.ignore_bind = TRUE;
	make_context(&worker, nothing);
	b4ns_config_unref(worker.config);
	b4ns_context_free(worker.context);
}

static G_NORETURN void cannot_listen(const char *path, int error)
{
	const char *cause = g_strerror(error);

	if (error == EADDRINUSE)
		cause = "another daemon is listening there";
	else if (error == ENOTSOCK)
		cause = "a file that is not a socket is in the way";
	cli_die(EXIT_CANNOT_START, "cannot listen on %s: %s", path, cause);
}

static void write_pid_file(const char *path, bool must)
{
	int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);

	if ((fd < 0 || dprintf(fd, "%d\n", getpid()) < 0) && must)
		cli_die(EXIT_USAGE, "bad --pid-file '%s': %s", path, g_strerror(errno));
	if (fd >= 0)
		close(fd);
}

/* As started by the user or by systemd. */
static void start_afresh(struct worker *worker)
{
	const struct options *options = worker->options;
	g_autoptr(GHashTable) store = fdstore_new();
	int lock;

	worker->systemd = fdstore_from_systemd(store, &worker->systemd_stores);
	worker->activated = g_hash_table_contains(store, FDSTORE_LISTENER);
	check_options(options);
	lock = endpoint_lock(options->listener);
	if (!worker->systemd_stores && !worker->activated)
		worker->keeper = keeper_join(options, store);
	if (worker->keeper == -EBUSY)
		cannot_listen(options->listener, EADDRINUSE);
	worker->listener = fdstore_take(store, FDSTORE_LISTENER);
	make_context(worker, store);
	if (worker->listener < 0)
		worker->listener = endpoint_listen(options->listener, SOCK_STREAM);
	if (worker->listener < 0)
		cannot_listen(options->listener, -worker->listener);
	fcntl(worker->listener, F_SETFL, O_NONBLOCK);
	if (worker->keeper < 0 && !worker->systemd_stores)
		start_keeper(worker);
	endpoint_unlock(lock);
}

static void announce_ready(const struct worker *worker)
{
	int fd = worker->options->ready_fd;

	if (worker->systemd >= 0)
		passing_send(worker->systemd, "READY=1", -1);
	if (fd >= 0 && write(fd, "\1", 1) < 0)
		cli_say(B4NS_LOG_WARNING, "cannot write to --ready-fd %d: %s", fd,
			g_strerror(errno));
	if (fd > STDERR_FILENO && fd != worker->options->exit_fd)
		close(fd);
}

static enum ending serve_own(struct worker *worker)
{
	struct epoll_event event;
	char ignored[256];

	if (epoll_wait(worker->epoll, &event, 1, 0) != 1)
		return NOT_ENDING;
	switch ((enum source)event.data.u32) {
	case FROM_RUNTIMES:
		handovers_dispatch(worker->handovers);
		break;
	case FROM_SIGNALS:
		return worker->listener < 0 ? END_FOR_GOOD : END_LEAVING_CONTAINERS;
	case FROM_EXIT_FD:
		return read(worker->options->exit_fd, ignored, sizeof(ignored)) > 0 ? NOT_ENDING :
										      END_FOR_GOOD;
	case FROM_KEEPER:
		replace_keeper(worker);
		break;
	}
	return NOT_ENDING;
}

static bool has_containers(const struct worker *worker)
{
	return b4ns_context_get_container(worker->context, 0) != NULL;
}

static void finish(struct worker *worker, enum ending ending)
{
	const struct options *options = worker->options;

	turn_pause();
	if (worker->listener >= 0 && !worker->activated)
		unlink(options->listener);
	if (worker->listener >= 0 && options->pid_file)
		unlink(options->pid_file);
	b4ns_context_dispatch(worker->context);
	if (ending == END_LEAVING_CONTAINERS && has_containers(worker)) {
		fdstore_send(worker->keeper, FDSTORE_LISTENER, -1);
		b4ns_context_set_store(worker->context, NULL, NULL);
	} else if (worker->keeper >= 0) {
		keeper_dismiss(worker->keeper);
	}
	g_clear_pointer(&worker->handovers, handovers_free);
	while (has_containers(worker))
		b4ns_container_detach(b4ns_context_get_container(worker->context, 0));
	b4ns_config_unref(worker->config);
	b4ns_context_free(worker->context);
}

void worker_run(const struct options *options, GHashTable *store, int keeper)
{
	struct worker worker = { .options = options, .keeper = keeper, .systemd = -1 };
	enum ending ending = NOT_ENDING;
	sigset_t stops;

	/* The keeper inherits this mask: it is not for stopping. */
	sigemptyset(&stops);
	sigaddset(&stops, SIGTERM);
	sigaddset(&stops, SIGINT);
	sigprocmask(SIG_SETMASK, &stops, NULL);
	if (store) {
		worker.listener = fdstore_take(store, FDSTORE_LISTENER);
		make_context(&worker, store);
	} else {
		start_afresh(&worker);
	}
	worker.epoll = epoll_create1(EPOLL_CLOEXEC);
	worker.signals = signalfd(-1, &stops, SFD_CLOEXEC);
	watch(&worker, worker.signals, FROM_SIGNALS);
	if (options->exit_fd >= 0)
		watch(&worker, options->exit_fd, FROM_EXIT_FD);
	if (worker.listener >= 0) {
		worker.handovers = handovers_new(worker.listener, worker.context, worker.config);
		watch(&worker, handovers_get_fd(worker.handovers), FROM_RUNTIMES);
	}
	if (worker.listener >= 0 && options->pid_file)
		write_pid_file(options->pid_file, !store);
	connect_store(&worker);
	sandbox_enter();
	b4ns_context_resume(worker.context, worker.config);
	if (!store)
		announce_ready(&worker);

	while (!ending) {
		if (worker.listener < 0 && !has_containers(&worker))
			ending = END_FOR_GOOD;
		else if (turn_take(worker.context, worker.epoll))
			ending = serve_own(&worker);
	}
	finish(&worker, ending);
}
