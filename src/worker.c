/* The serving process: its start, its loop and its end. */
#include "worker.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base.h"
#include "bypass.h"
#include "claim.h"
#include "common/cli.h"
#include "common/passing.h"
#include "common/turn.h"
#include "endpoint.h"
#include "fdstore.h"
#include "keeper.h"
#include "sandbox.h"
#include "server.h"

enum source { FROM_CLIENTS, FROM_CLAIMS, FROM_SIGNALS, FROM_EXIT_FD, FROM_KEEPER };

enum ending {
	NOT_ENDING,
	END_LEAVING_CONTAINERS, /* to a stand-in, or to the next daemon */
	END_FOR_GOOD,
};

struct worker {
	struct daemon daemon;
	struct base *base;
	struct server *server;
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

	fdstore_send(worker->daemon.store, name, fd);
}

static void start_keeper(struct worker *worker)
{
	worker->keeper = keeper_start(worker->daemon.options);
	if (worker->keeper < 0)
		cli_say(B4NS_LOG_WARNING, "containers will not survive a crash: no keeper: %s",
			g_strerror(-worker->keeper));
}

static void connect_store(struct worker *worker)
{
	worker->daemon.store = worker->systemd_stores ? worker->systemd : worker->keeper;
	base_store(worker->base);
	claims_store(&worker->daemon);
	b4ns_context_set_store(worker->daemon.context, store_descriptor, worker);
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
	struct daemon *daemon = &worker->daemon;
	g_autoptr(GPtrArray) names = NULL;

	daemon->context = cli_new_context(EXIT_CANNOT_START);
	daemon->listeners = epoll_create1(EPOLL_CLOEXEC);
	claims_open(daemon, store);
	g_hash_table_remove(store, FDSTORE_SETTINGS);
	names = fdstore_list(store, "");
	for (guint i = 0; i < names->len; i++)
		b4ns_context_restore(daemon->context, names->pdata[i],
				     fdstore_take(store, names->pdata[i]));
	base_apply(worker->base);
}

static G_NORETURN void cannot_listen(const char *path, int error)
{
	cli_die(EXIT_CANNOT_START, "cannot listen on %s: %s", path, endpoint_explain(error));
}

static void write_pid_files(const struct worker *worker, bool must)
{
	const char *path = worker->listener >= 0 ? worker->daemon.options->pid_file : NULL;

	if (path && !endpoint_write_pid(path) && must)
		cli_die(EXIT_USAGE, "bad --pid-file '%s': %s", path, g_strerror(errno));
	bypass_write_pids(&worker->daemon);
}

/* As started by the user or by systemd. */
static void start_afresh(struct worker *worker)
{
	const struct options *options = worker->daemon.options;
	g_autoptr(GHashTable) store = fdstore_new();
	int lock;

	worker->systemd = fdstore_from_systemd(store, &worker->systemd_stores);
	worker->activated = g_hash_table_contains(store, FDSTORE_LISTENER);
	/* Before anything is made or taken over. */
	worker->base = base_new(&worker->daemon, store, false);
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
	int fd = worker->daemon.options->ready_fd;

	if (worker->systemd >= 0)
		passing_send(worker->systemd, "READY=1", -1);
	if (fd >= 0 && write(fd, "\1", 1) < 0)
		cli_say(B4NS_LOG_WARNING, "cannot write to --ready-fd %d: %s", fd,
			g_strerror(errno));
	if (fd > STDERR_FILENO && fd != worker->daemon.options->exit_fd)
		close(fd);
}

static enum ending take_signal(struct worker *worker)
{
	struct signalfd_siginfo signal;

	if (read(worker->signals, &signal, sizeof(signal)) < 0)
		return NOT_ENDING;
	if (signal.ssi_signo != SIGHUP)
		return worker->listener < 0 ? END_FOR_GOOD : END_LEAVING_CONTAINERS;
	base_reload(worker->base);
	return NOT_ENDING;
}

static enum ending serve_own(struct worker *worker)
{
	struct epoll_event event;
	char ignored[256];

	if (epoll_wait(worker->epoll, &event, 1, 0) != 1)
		return NOT_ENDING;
	switch ((enum source)event.data.u32) {
	case FROM_CLIENTS:
		server_dispatch(worker->server);
		break;
	case FROM_CLAIMS:
		claims_settle(&worker->daemon);
		break;
	case FROM_SIGNALS:
		return take_signal(worker);
	case FROM_EXIT_FD:
		return read(worker->daemon.options->exit_fd, ignored, sizeof(ignored)) > 0 ?
			       NOT_ENDING :
			       END_FOR_GOOD;
	case FROM_KEEPER:
		replace_keeper(worker);
		break;
	}
	return NOT_ENDING;
}

static bool has_containers(const struct worker *worker)
{
	return b4ns_context_get_container(worker->daemon.context, 0) != NULL;
}

static void finish(struct worker *worker, enum ending ending)
{
	const struct options *options = worker->daemon.options;

	turn_pause();
	if (worker->listener >= 0 && !worker->activated)
		unlink(options->listener);
	if (worker->listener >= 0 && options->pid_file)
		unlink(options->pid_file);
	claims_settle(&worker->daemon);
	if (ending == END_LEAVING_CONTAINERS && has_containers(worker)) {
		fdstore_send(worker->keeper, FDSTORE_LISTENER, -1);
		b4ns_context_set_store(worker->daemon.context, NULL, NULL);
	} else if (!worker->systemd_stores) {
		bypass_remove_files(&worker->daemon);
		keeper_dismiss(worker->keeper);
	}
	server_free(worker->server);
	claims_close(&worker->daemon);
	base_free(worker->base);
	while (has_containers(worker))
		b4ns_container_detach(b4ns_context_get_container(worker->daemon.context, 0));
	b4ns_context_free(worker->daemon.context);
}

void worker_run(const struct options *options, GHashTable *store, int keeper)
{
	struct worker worker = { .daemon = { options, .store = -1 },
				 .keeper = keeper,
				 .systemd = -1 };
	enum ending ending = NOT_ENDING;
	sigset_t signals;

	/* The keeper inherits this mask: it is not for stopping. */
	sigemptyset(&signals);
	sigaddset(&signals, SIGTERM);
	sigaddset(&signals, SIGINT);
	sigaddset(&signals, SIGHUP);
	sigprocmask(SIG_SETMASK, &signals, NULL);
	if (store) {
		worker.listener = fdstore_take(store, FDSTORE_LISTENER);
		worker.base = base_new(&worker.daemon, store, true);
		make_context(&worker, store);
	} else {
		start_afresh(&worker);
	}
	worker.epoll = epoll_create1(EPOLL_CLOEXEC);
	worker.signals = signalfd(-1, &signals, SFD_CLOEXEC);
	watch(&worker, worker.signals, FROM_SIGNALS);
	if (options->exit_fd >= 0)
		watch(&worker, options->exit_fd, FROM_EXIT_FD);
	if (worker.listener >= 0)
		epoll_ctl(worker.daemon.listeners, EPOLL_CTL_ADD, worker.listener,
			  &(struct epoll_event){ EPOLLIN, { .fd = worker.listener } });
	worker.server = server_new(&worker.daemon);
	watch(&worker, server_get_fd(worker.server), FROM_CLIENTS);
	watch(&worker, claims_get_fd(&worker.daemon), FROM_CLAIMS);
	write_pid_files(&worker, !store);
	connect_store(&worker);
	sandbox_enter(base_start_cluster(worker.base));
	claims_hold_waiting(&worker.daemon);
	b4ns_context_resume(worker.daemon.context, worker.daemon.config);
	claims_find_resumed(&worker.daemon);
	if (!store)
		announce_ready(&worker);

	while (!ending) {
		if (worker.listener < 0 && !has_containers(&worker))
			ending = END_FOR_GOOD;
		else if (turn_take(worker.daemon.context, worker.epoll))
			ending = serve_own(&worker);
		claims_notice_ends(&worker.daemon);
	}
	finish(&worker, ending);
}
