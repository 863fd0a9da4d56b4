/* The serving process: its start, its signals and its end. */
#include "worker.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "base.h"
#include "common/cli.h"
#include "common/fd.h"
#include "ending.h"
#include "endpoint.h"
#include "events.h"
#include "fdstore.h"
#include "holder.h"
#include "log.h"
#include "loop.h"
#include "nerdctl.h"
#include "numbers.h"
#include "registry.h"
#include "sandbox.h"
#include "server.h"
#include "store.h"
#include "threads.h"

struct worker {
	struct daemon daemon;
	struct base *base;
	bool is_fallback;
	bool stopping;
	int listener;
	bool is_systemds; /* the listener is, so its file is not ours to remove */
	int signals;
	struct holder holder;
	GSource *holder_watch;
};

/* systemd then has the registrations for the next daemon. A fallback worker inherits this. */
static bool under_systemd;

static void run_fallback(const struct options *options, GHashTable *fds, struct holder holder);
static void replace_holder(void *data);

static void use_holder(struct worker *worker)
{
	store_set_holder(worker->daemon.store, worker->holder.link, worker->holder.process);
	worker->holder_watch = loop_watch(worker->holder.link, replace_holder, worker);
}

/* A holder forks fallback workers of its own version and flags, so a new daemon has a new one. */
static void replace_holder(void *data)
{
	struct worker *worker = data;
	bool all_ended;
	/* A lock that another thread held at the fork would stay locked for the fallback worker. */
	g_autoptr(GPtrArray) containers = threads_stop(worker->daemon.context, &all_ended);

	if (worker->holder_watch)
		cli_say(B4NS_LOG_WARNING,
			"the descriptor holder has died or is stuck; starting another");
	loop_unwatch(&worker->holder_watch);
	holder_dismiss(&worker->holder);
	if (!holder_start(&worker->holder, worker->daemon.options,
			  store_get_all(worker->daemon.store), worker->is_fallback, run_fallback))
		cli_say(B4NS_LOG_WARNING,
			"containers will not survive a crash: cannot start the descriptor holder: %s",
			g_strerror(errno));
	use_holder(worker);
	for (guint i = 0; i < containers->len; i++)
		threads_start(containers->pdata[i]);
}

/* Shares out what the last worker left. */
static void restore(struct worker *worker, GHashTable *fds)
{
	struct daemon *daemon = &worker->daemon;
	g_autoptr(GPtrArray) names = NULL;
	int text = fdstore_take(fds, FDSTORE_SETTINGS);

	store_adopt(daemon->store, fds);
	worker->is_systemds = g_hash_table_contains(fds, FDSTORE_SYSTEMDS_LISTENER);
	worker->listener = fdstore_take(fds, worker->is_systemds ? FDSTORE_SYSTEMDS_LISTENER :
								   FDSTORE_LISTENER);
	daemon->is_stopped = fdstore_take(fds, FDSTORE_STOPPED) >= 0;
	daemon->context = cli_new_context(EXIT_CANNOT_START);
	b4ns_context_set_store(daemon->context, store_put, daemon->store);
	b4ns_context_set_alarm(daemon->context, SIGRTMAX);
	numbers_give(daemon->context);
	loop_open();
	registry_open(daemon, fds);
	daemon->server = server_new(daemon, fds);
	daemon->accept = server_accept;
	names = fdstore_list(fds, "");
	for (guint i = 0; i < names->len; i++)
		b4ns_context_restore(daemon->context, names->pdata[i],
				     fdstore_take(fds, names->pdata[i]));
	worker->base = base_new(daemon, text, worker->is_fallback);
}

static bool has_containers(const struct daemon *daemon)
{
	return b4ns_context_get_container(daemon->context, 0) ||
	       server_has_handovers(daemon->server);
}

static bool has_reservations(const struct daemon *daemon)
{
	const struct registration *each;

	for (guint i = 0; (each = registry_get(daemon, i)); i++)
		if (each->kind == REGISTRATION_RESERVATION)
			return true;
	return false;
}

static void on_signal(void *data)
{
	struct worker *worker = data;
	struct signalfd_siginfo signal;
	bool all_ended;

	if (read(worker->signals, &signal, sizeof(signal)) < 0)
		return;
	if (signal.ssi_signo == HOLDER_STEP_ASIDE) {
		threads_stop(worker->daemon.context, &all_ended);
		_exit(0);
	}
	if (signal.ssi_signo == SIGHUP)
		base_reload(worker->base);
	else if (!worker->daemon.is_stopped)
		worker->stopping = true;
	else
		cli_say(B4NS_LOG_INFO, "this process ends when the last of its containers does");
}

static void on_exit_fd(void *data)
{
	struct worker *worker = data;
	char ignored[256];

	worker->stopping |= read(worker->daemon.options->exit_fd, ignored, sizeof(ignored)) <= 0;
}

static void on_connection(void *data)
{
	const struct worker *worker = data;

	server_accept(worker->daemon.server, worker->listener);
}

/* The containers have their threads, so this is mostly the end of one, or a change of routes. */
static void on_library(void *daemon)
{
	registry_settle(daemon);
	loop_trim_soon();
}

static void start_serving(struct worker *worker)
{
	struct daemon *daemon = &worker->daemon;
	const char *pid_file = daemon->is_stopped ? NULL : daemon->options->pid_file;
	struct b4ns_container *container;
	sigset_t signals;

	sigprocmask(SIG_BLOCK, NULL, &signals);
	worker->signals = signalfd(-1, &signals, SFD_CLOEXEC);
	loop_watch(b4ns_context_get_fd(daemon->context), on_library, daemon);
	loop_watch(worker->signals, on_signal, worker);
	loop_watch(daemon->is_stopped ? -1 : daemon->options->exit_fd, on_exit_fd, worker);
	loop_watch(worker->listener, on_connection, worker);
	if (pid_file && !endpoint_write_pid(pid_file) && !worker->is_fallback)
		cli_die(EXIT_USAGE, "bad --pid-file '%s': %s", pid_file, g_strerror(errno));
	nerdctl_write_pids(daemon);
	sandbox_enter(base_start_cluster(worker->base));
	registry_resume(daemon);
	for (size_t i = 0; (container = b4ns_context_get_container(daemon->context, i)); i++)
		threads_start(container);
}

static void serve(struct worker *worker)
{
	const struct daemon *daemon = &worker->daemon;
	struct ending *ending = ending_new(daemon);

	while (!worker->stopping &&
	       (!ending_is_due(ending) || has_containers(daemon) || has_reservations(daemon)))
		loop_iterate();
	ending_free(ending);
}

/* Containers that still run are left to a fallback worker, with the listener for their execs. */
static void finish(struct worker *worker)
{
	struct daemon *daemon = &worker->daemon;
	const char *path = daemon->options->listener;
	bool all_ended, has_more;

	store_put(FDSTORE_STOPPED, worker->listener, daemon->store);
	if (!daemon->is_stopped && daemon->options->pid_file)
		unlink(daemon->options->pid_file);
	server_drain(daemon->server, worker->listener);
	registry_settle(daemon);
	if (!has_containers(daemon) && !worker->is_systemds &&
	    endpoint_is_at(worker->listener, path)) {
		unlink(path);
		server_drain(daemon->server, worker->listener);
	}
	has_more = has_containers(daemon);
	g_ptr_array_unref(threads_stop(daemon->context, &all_ended));
	store_finish(daemon->store);
	if (!has_more) {
		if (!under_systemd)
			nerdctl_remove_files(daemon);
		holder_dismiss(&worker->holder);
	}
	if (!all_ended)
		_exit(0);
	server_free(daemon->server);
	events_close(daemon);
	registry_close(daemon);
	base_free(worker->base);
	b4ns_context_free(daemon->context);
	store_free(daemon->store);
	loop_close();
}

static void run_fallback(const struct options *options, GHashTable *fds, struct holder holder)
{
	struct worker worker = { { options, .store = store_new(NULL) },
				 .is_fallback = true,
				 .holder = holder };

	log_reset();
	threads_reset();
	store_set_holder(worker.daemon.store, holder.link, holder.process);
	restore(&worker, fds);
	use_holder(&worker);
	start_serving(&worker);
	serve(&worker);
	finish(&worker);
}

static G_NORETURN void cannot_listen(const char *path, int error)
{
	cli_die(EXIT_CANNOT_START, "cannot listen on %s: %s", path, endpoint_explain(error));
}

/* A holder has all descriptors and has them up to date, so systemd's copies are the last resort. */
static void take_over(struct worker *worker, GHashTable *from_systemd)
{
	const char *path = worker->daemon.options->listener;
	int activated = fdstore_take(from_systemd, FDSTORE_SYSTEMDS_LISTENER);
	g_autoptr(GHashTable) held = fdstore_new();
	int lock = endpoint_lock(path);
	int joined = holder_join(&worker->holder, worker->daemon.options, held);
	GHashTable *fds = joined == 0 ? held : from_systemd;

	if (joined == -EBUSY && activated < 0)
		cannot_listen(path, EADDRINUSE);
	if (joined == 0)
		g_hash_table_remove_all(from_systemd);
	g_hash_table_remove(fds, FDSTORE_STOPPED);
	for (const char *const *name = PATH(FDSTORE_LISTENER, FDSTORE_SYSTEMDS_LISTENER); *name;
	     name++)
		if (g_hash_table_contains(fds, *name) &&
		    (activated >= 0 ||
		     !endpoint_is_at(GPOINTER_TO_INT(g_hash_table_lookup(fds, *name)), path)))
			g_hash_table_remove(fds, *name);
	if (activated >= 0)
		g_hash_table_insert(fds, g_strdup(FDSTORE_SYSTEMDS_LISTENER),
				    GINT_TO_POINTER(activated));
	restore(worker, fds);
	if (worker->listener < 0)
		worker->listener = endpoint_listen(path, SOCK_STREAM);
	if (worker->listener < 0)
		cannot_listen(path, -worker->listener);
	fcntl(worker->listener, F_SETFL, O_NONBLOCK);
	if (!worker->is_systemds) {
		listen(worker->listener, SOMAXCONN); /* so that its callers see this process */
		store_put(FDSTORE_LISTENER, worker->listener, worker->daemon.store);
	}
	replace_holder(worker);
	endpoint_unlock(lock);
	store_sync_systemd(worker->daemon.store);
}

static void announce_ready(const struct daemon *daemon)
{
	int fd = daemon->options->ready_fd;

	store_announce_ready(daemon->store);
	if (fd >= 0 && write(fd, "\1", 1) < 0)
		cli_say(B4NS_LOG_WARNING, "cannot write to --ready-fd %d: %s", fd,
			g_strerror(errno));
	if (fd > STDERR_FILENO && fd != daemon->options->exit_fd)
		close(fd);
}

void worker_run(struct options *options)
{
	g_autoptr(GHashTable) from_systemd = fdstore_new();
	struct worker worker = { { options, .store = store_new(from_systemd) },
				 .holder = { -1, -1 } };
	sigset_t signals;

	/* The holder inherits this mask: it is not for stopping. */
	sigemptyset(&signals);
	sigaddset(&signals, SIGTERM);
	sigaddset(&signals, SIGINT);
	sigaddset(&signals, SIGHUP);
	sigaddset(&signals, HOLDER_STEP_ASIDE);
	sigprocmask(SIG_SETMASK, &signals, NULL);
	under_systemd = store_has_systemd(worker.daemon.store);
	/* systemd would only start us again. */
	options->keeps_going |= g_hash_table_size(from_systemd) > 0;
	/* Before anything is made or taken over. */
	base_check(options, !options->keeps_going);
	take_over(&worker, from_systemd);
	start_serving(&worker);
	announce_ready(&worker.daemon);
	serve(&worker);
	finish(&worker);
}
