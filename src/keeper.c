/*
 * The keeper: holds copies of the worker's descriptors, where systemd does not. If the last holder
 * of a notify descriptor dies, every trapped call in that container fails for good.
 *
 * When the worker ends and containers remain, the keeper forks a stand-in at once. A daemon that is
 * started on the same listener replaces a stand-in, which is how an upgrade happens. The keeper
 * exits when it has neither worker nor container, nor a claim that waits for one.
 */
#include "keeper.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/cli.h"
#include "common/passing.h"
#include "common/process.h"
#include "common/turn.h"
#include "endpoint.h"
#include "fdstore.h"
#include "worker.h"

#define QUIT "QUIT"
#define BUSY "BUSY"
#define DONE "DONE"

enum {
	MESSAGE_SIZE = 512,
	PATIENCE_MS = 5000,
	RESPAWN_GAP_US = 50 * 1000,
};

struct keeper {
	const struct options *options;
	GHashTable *store;
	char *path;
	int control; /* where a new daemon finds us */
	int link;
	int worker; /* a pidfd */
	bool stand_in;
	gint64 last_spawn;
};

static char *control_path(const struct options *options)
{
	return g_strconcat(options->listener, ".keep", NULL);
}

static void adopt_worker(struct keeper *keeper, int link, pid_t pid, bool stand_in)
{
	keeper->link = link;
	keeper->worker = process_open(pid);
	keeper->stand_in = stand_in;
}

static G_NORETURN void quit(struct keeper *keeper)
{
	/* Ports and the listener first: whoever sees one of our sockets close may want them. */
	g_hash_table_remove_all(keeper->store);
	if (keeper->control >= 0)
		unlink(keeper->path);
	_exit(0);
}

/* Returns false at the end of the link. */
static bool receive(struct keeper *keeper)
{
	char text[MESSAGE_SIZE];
	ssize_t length = fdstore_receive(keeper->link, keeper->store, text, sizeof(text));

	if (g_str_equal(text, QUIT))
		quit(keeper);
	return length > 0 || length == -EMFILE;
}

/* Its doors must be closed before the next worker makes its own. */
static void see_worker_out(struct keeper *keeper)
{
	while (receive(keeper))
		;
	poll(&(struct pollfd){ .fd = keeper->worker, .events = POLLIN }, 1, PATIENCE_MS);
	while (waitpid(-1, NULL, WNOHANG) > 0)
		;
	close(keeper->worker);
	close(keeper->link);
	keeper->link = keeper->worker = -1;
}

static void spawn_stand_in(struct keeper *keeper)
{
	gint64 wait = keeper->last_spawn + RESPAWN_GAP_US - g_get_monotonic_time();
	int pair[2];
	pid_t pid;

	if (wait > 0)
		g_usleep((gulong)wait);
	keeper->last_spawn = g_get_monotonic_time();
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
		return;
	pid = fork();
	if (pid == 0) {
		close(pair[0]);
		close(keeper->control);
		prctl(PR_SET_NAME, g_get_prgname());
		worker_run(keeper->options, keeper->store, pair[1]);
		_exit(0);
	}
	close(pair[1]);
	if (pid < 0)
		close(pair[0]);
	else
		adopt_worker(keeper, pair[0], pid, true);
}

static void meet_successor(struct keeper *keeper)
{
	struct ucred peer;
	int link = endpoint_accept(keeper->control, 0, &peer);
	GHashTableIter iterator;
	void *name, *fd;

	if (link < 0) {
		g_usleep(RESPAWN_GAP_US);
		return;
	}
	if (!keeper->stand_in) {
		passing_send(link, BUSY, -1);
		close(link);
		return;
	}
	/* It is built to be killed at any point. */
	process_signal(keeper->worker, SIGKILL);
	see_worker_out(keeper);
	adopt_worker(keeper, link, peer.pid, false);
	g_hash_table_iter_init(&iterator, keeper->store);
	while (g_hash_table_iter_next(&iterator, &name, &fd))
		fdstore_send(link, name, GPOINTER_TO_INT(fd));
	passing_send(link, DONE, -1);
}

static G_NORETURN void keep(struct keeper *keeper)
{
	for (;;) {
		struct pollfd fds[] = { { keeper->link, POLLIN, 0 },
					{ keeper->control, POLLIN, 0 } };

		if (keeper->link < 0) {
			if (!fdstore_is_needed(keeper->store))
				quit(keeper);
			spawn_stand_in(keeper);
		} else if (poll(fds, G_N_ELEMENTS(fds), -1) <= 0) {
			continue;
		} else if (!fds[0].revents) {
			meet_successor(keeper);
		} else if (!receive(keeper)) {
			see_worker_out(keeper);
		}
	}
}

static int compare_fds(const void *a, const void *b)
{
	return *(const int *)a - *(const int *)b;
}

static void close_all_but(int *keep, size_t count)
{
	int next = STDERR_FILENO + 1;

	qsort(keep, count, sizeof(*keep), compare_fds);
	for (size_t i = 0; i < count; i++) {
		if (keep[i] > next)
			syscall(SYS_close_range, next, keep[i] - 1, 0);
		next = MAX(next, keep[i] + 1);
	}
	syscall(SYS_close_range, next, ~0U, 0);
}

int keeper_start(const struct options *options)
{
	g_autofree char *path = control_path(options);
	int pair[2], control, result;
	pid_t worker = getpid(), pid;

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
		return -errno;
	control = endpoint_listen(path, SOCK_SEQPACKET);
	if (control < 0)
		cli_say(B4NS_LOG_WARNING, "a later daemon will not be able to take over: %s: %s",
			path, g_strerror(-control));
	turn_pause();
	pid = fork();
	if (pid == 0) {
		struct keeper keeper = { options, fdstore_new(), path, control };
		int needed[] = { pair[1], control, options->exit_fd, options->log_fd };

		close_all_but(needed, G_N_ELEMENTS(needed));
		prctl(PR_SET_NAME, "b4ns-keeper");
		adopt_worker(&keeper, pair[1], worker, false);
		keep(&keeper);
	}
	result = pid < 0 ? -errno : pair[0];
	if (control >= 0)
		close(control);
	close(pair[1]);
	if (pid < 0)
		close(pair[0]);
	return result;
}

int keeper_join(const struct options *options, GHashTable *store)
{
	g_autofree char *path = control_path(options);
	int link = passing_connect(path, SOCK_SEQPACKET);
	char text[MESSAGE_SIZE] = "";
	struct ucred peer = { .uid = (uid_t)-1 };
	socklen_t length = sizeof(peer);

	if (link < 0)
		return link;
	getsockopt(link, SOL_SOCKET, SO_PEERCRED, &peer, &length);
	while (peer.uid == geteuid() &&
	       poll(&(struct pollfd){ .fd = link, .events = POLLIN }, 1, 2 * PATIENCE_MS) > 0 &&
	       fdstore_receive(link, store, text, sizeof(text)) > 0)
		if (g_str_equal(text, DONE))
			return link;
		else if (g_str_equal(text, BUSY))
			break;
	close(link);
	g_hash_table_remove_all(store);
	return g_str_equal(text, BUSY) ? -EBUSY : -ECONNRESET;
}

void keeper_dismiss(int link)
{
	if (passing_send(link, QUIT, -1) == 0)
		poll(&(struct pollfd){ .fd = link, .events = POLLIN }, 1, PATIENCE_MS);
}
