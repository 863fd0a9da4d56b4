/*
 * The descriptor holder: a process that keeps copies of the worker's descriptors. If the last copy
 * of a seccomp notify descriptor is closed, every trapped call in that container fails for good.
 *
 * When the worker ends and containers remain, the holder forks a fallback worker at once. A daemon
 * that is started on the same listener replaces that one, which is how an upgrade happens, so the
 * messages here must stay as they are. The holder exits when nothing is left to serve.
 */
#include "holder.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/cli.h"
#include "common/fd.h"
#include "common/passing.h"
#include "common/process.h"
#include "endpoint.h"
#include "fdstore.h"
#include "numbers.h"

#define QUIT "QUIT"
#define BUSY "BUSY"
#define DONE "DONE"

enum { MESSAGE_SIZE = 512, PATIENCE_SECONDS = 5, RESPAWN_GAP_US = 50 * 1000 };

struct holding {
	const struct options *options;
	holder_worker_fn run_fallback;
	GHashTable *fds;
	char *path;
	int control; /* where a new daemon finds us */
	int link;
	int worker; /* a pidfd */
	bool has_fallback;
	gint64 last_spawn;
};

static char *control_path(const struct options *options)
{
	return g_strconcat(options->listener, ".keep", NULL);
}

/* The worker's end is the first, and never blocks. */
static bool make_link(int pair[2])
{
	return socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) == 0 &&
	       fcntl(pair[0], F_SETFL, O_NONBLOCK) == 0;
}

static void adopt_worker(struct holding *holding, int link, pid_t pid, bool is_fallback)
{
	holding->link = link;
	holding->worker = process_open(pid);
	holding->has_fallback = is_fallback;
}

static G_NORETURN void quit(struct holding *holding)
{
	/* Ports and the listener first: whoever sees one of our sockets close may want them. */
	g_hash_table_remove_all(holding->fds);
	if (holding->control >= 0)
		unlink(holding->path);
	_exit(0);
}

/* Returns false at the end of the link. */
static bool receive(struct holding *holding)
{
	char text[MESSAGE_SIZE];
	ssize_t length = fdstore_receive(holding->link, holding->fds, text, sizeof(text));

	if (g_str_equal(text, QUIT))
		quit(holding);
	return length > 0 || length == -EMFILE;
}

/*
 * Reads the link until the worker has ended, or for a few seconds. The link's own end says little:
 * a helper that shares the worker's descriptors keeps it open, and may have been stopped.
 */
static void follow_worker(struct holding *holding)
{
	gint64 deadline = g_get_monotonic_time() + PATIENCE_SECONDS * G_TIME_SPAN_SECOND, left;
	struct pollfd fds[] = { { holding->link, POLLIN, 0 }, { holding->worker, POLLIN, 0 } };

	while ((left = deadline - g_get_monotonic_time()) > 0 &&
	       poll(fds, G_N_ELEMENTS(fds), (int)(left / 1000)) > 0 && fds[0].revents)
		if (!receive(holding))
			fds[0].fd = -1;
}

/* Its listeners must be closed before the next worker makes its own. */
static void await_worker_exit(struct holding *holding)
{
	follow_worker(holding);
	while (waitpid(-1, NULL, WNOHANG) > 0)
		;
	fd_close(&holding->worker);
	fd_close(&holding->link);
}

static void spawn_fallback(struct holding *holding)
{
	gint64 wait = holding->last_spawn + RESPAWN_GAP_US - g_get_monotonic_time();
	pid_t self = getpid(), pid;
	int pair[2];

	if (wait > 0)
		g_usleep((gulong)wait);
	holding->last_spawn = g_get_monotonic_time();
	if (!make_link(pair))
		return;
	pid = fork();
	if (pid == 0) {
		close(pair[1]);
		fd_close(&holding->control);
		prctl(PR_SET_NAME, g_get_prgname());
		holding->run_fallback(holding->options, holding->fds,
				      (struct holder){ pair[0], process_open(self) });
		_exit(0);
	}
	close(pair[0]);
	if (pid < 0)
		close(pair[1]);
	else
		adopt_worker(holding, pair[1], pid, true);
}

static void pass_on(void *name, void *fd, void *link)
{
	fdstore_send(*(int *)link, name, GPOINTER_TO_INT(fd), 0);
}

static void meet_new_daemon(struct holding *holding)
{
	struct ucred peer;
	int link = endpoint_accept(holding->control, 0, &peer);

	if (link < 0) {
		g_usleep(RESPAWN_GAP_US);
		return;
	}
	if (!holding->has_fallback) {
		passing_send(link, BUSY, -1);
		close(link);
		return;
	}
	process_signal(holding->worker, HOLDER_STEP_ASIDE);
	follow_worker(holding);
	process_signal(holding->worker, SIGKILL);
	await_worker_exit(holding);
	adopt_worker(holding, link, peer.pid, false);
	g_hash_table_foreach(holding->fds, pass_on, &link);
	passing_send(link, DONE, -1);
}

/* A container, one that is being handed over or may yet be, or a stop that is to be finished. */
static gboolean needs_worker(void *name, void *fd, void *fds)
{
	if (g_str_has_prefix(name, FDSTORE_RECORD))
		return g_hash_table_contains(fds, FDSTORE_LISTENER);
	if (g_str_equal(name, FDSTORE_LISTENER))
		return fd_wait(GPOINTER_TO_INT(fd), 0);
	return g_str_has_prefix(name, FDSTORE_CONNECTION) || g_str_equal(name, FDSTORE_STOPPED) ||
	       fd_is_filter(GPOINTER_TO_INT(fd));
}

static G_NORETURN void hold(struct holding *holding)
{
	for (;;) {
		struct pollfd fds[] = { { holding->link, POLLIN, 0 },
					{ holding->worker, POLLIN, 0 },
					{ holding->control, POLLIN, 0 } };

		if (holding->link < 0) {
			if (!g_hash_table_find(holding->fds, needs_worker, holding->fds))
				quit(holding);
			spawn_fallback(holding);
		} else if (poll(fds, G_N_ELEMENTS(fds), -1) <= 0) {
			continue;
		} else if (!fds[0].revents && !fds[1].revents) {
			meet_new_daemon(holding);
		} else if (fds[1].revents || !receive(holding)) {
			await_worker_exit(holding);
		}
	}
}

static int compare_fds(const void *a, const void *b)
{
	return *(const int *)a - *(const int *)b;
}

/* Takes fds into the table, and closes all else that the fork brought along. */
static void keep_only(struct holding *holding, GHashTable *fds, int link)
{
	const int own[] = { link, holding->control, holding->options->exit_fd,
			    holding->options->log_fd };
	g_autoptr(GArray) kept = g_array_new(FALSE, FALSE, sizeof(int));
	int next = STDERR_FILENO + 1;
	GHashTableIter iterator;
	void *name, *fd;

	g_array_append_vals(kept, own, G_N_ELEMENTS(own));
	g_hash_table_iter_init(&iterator, fds);
	while (g_hash_table_iter_next(&iterator, &name, &fd)) {
		g_hash_table_insert(holding->fds, g_strdup(name), fd);
		g_array_append_vals(kept, &(int){ GPOINTER_TO_INT(fd) }, 1);
	}
	g_array_sort(kept, compare_fds);
	for (guint i = 0; i < kept->len; i++) {
		int number = g_array_index(kept, int, i);

		if (number > next)
			syscall(SYS_close_range, next, number - 1, 0);
		next = MAX(next, number + 1);
	}
	syscall(SYS_close_range, next, ~0U, 0);
	numbers_occupy();
}

bool holder_start(struct holder *holder, const struct options *options, GHashTable *fds,
		  bool is_fallback, holder_worker_fn run_fallback)
{
	g_autofree char *path = control_path(options);
	auto_fd control = -1;
	pid_t worker = getpid(), pid;
	int pair[2];

	if (!make_link(pair))
		return false;
	control = endpoint_listen(path, SOCK_SEQPACKET);
	if (control < 0)
		cli_say(B4NS_LOG_WARNING, "a later daemon will not be able to take over: %s: %s",
			path, endpoint_explain(-control));
	pid = fork();
	if (pid == 0) {
		struct holding holding = { options, run_fallback, fdstore_new(), path, control };

		keep_only(&holding, fds, pair[1]);
		prctl(PR_SET_NAME, "b4ns-keeper");
		/* If we have been stopped, we are needed again when the worker ends. */
		prctl(PR_SET_PDEATHSIG, SIGCONT);
		adopt_worker(&holding, pair[1], worker, is_fallback);
		hold(&holding);
	}
	fd_close(&pair[1]);
	if (pid < 0)
		fd_close(&pair[0]);
	else
		*holder = (struct holder){ pair[0], process_open(pid) };
	return pid > 0;
}

int holder_join(struct holder *holder, const struct options *options, GHashTable *fds)
{
	g_autofree char *path = control_path(options);
	int link = passing_connect(path, SOCK_SEQPACKET);
	char text[MESSAGE_SIZE] = "";

	if (link < 0)
		return link;
	while (passing_get_peer(link).uid == geteuid() && !g_str_equal(text, BUSY) &&
	       fd_wait(link, 2 * PATIENCE_SECONDS) &&
	       fdstore_receive(link, fds, text, sizeof(text)) > 0)
		if (g_str_equal(text, DONE)) {
			*holder = (struct holder){ link, -1 };
			return 0;
		}
	close(link);
	g_hash_table_remove_all(fds);
	return g_str_equal(text, BUSY) ? -EBUSY : -ECONNRESET;
}

void holder_dismiss(struct holder *holder)
{
	enum { BY_PIDFD = 3 }; /* P_PIDFD, which glibc has from 2.36 on */

	process_signal(holder->process, SIGCONT);
	passing_send(holder->link, QUIT, -1);
	/* One that we joined is known only by its link, which it closes last. */
	if (holder->link >= 0)
		fd_wait(holder->process >= 0 ? holder->process : holder->link, PATIENCE_SECONDS);
	waitid((idtype_t)BY_PIDFD, (id_t)holder->process, &(siginfo_t){ 0 }, WEXITED | WNOHANG);
	fd_close(&holder->link);
	fd_close(&holder->process);
}
