/*
 * Visits the sockets of a container's processes, for the connections that must end. There may be
 * very many, so the loop has its turn every few milliseconds. A sweep that has missed some process
 * or descriptor is repeated until one succeeds.
 */
#include "network/sweep.h"

#include <dirent.h>
#include <sys/syscall.h>

#include "sys/fd.h"
#include "sys/kernel.h"
#include "sys/loop.h"

enum {
	SLICE_US = 2 * 1000,
	FIRST_RETRY_US = 100 * 1000,
	LAST_RETRY_US = 10 * G_USEC_PER_SEC,
};

struct sweep {
	struct b4ns_container *container;
	const struct identity *identity;
	sweep_fn visit;
	struct timer *timer;
	bool is_wanted; /* a sweep that has yet to begin */
	gint64 retry_pause, last_cost;

	/* Of the one that is under way. */
	GArray *pids;	  /* still to visit; NULL between sweeps */
	GHashTable *seen; /* inodes */
	pid_t pid;
	DIR *descriptors; /* of that process */
	int socket_mount;
	unsigned int ended;
	int error;
	gint64 cost;
};

struct sweep *sweep_new(struct b4ns_container *container, const struct identity *identity)
{
	struct sweep *sweep = g_new(struct sweep, 1);

	*sweep = (struct sweep){ container, identity, .seen = g_hash_table_new(NULL, NULL) };
	return sweep;
}

void sweep_free(struct sweep *sweep)
{
	timer_cancel(&sweep->timer);
	g_clear_pointer(&sweep->pids, g_array_unref);
	g_clear_pointer(&sweep->descriptors, closedir);
	g_hash_table_unref(sweep->seen);
	g_free(sweep);
}

/* It is no failure that a process has ended or closed a descriptor. */
static void note_result(struct sweep *sweep, int result)
{
	if (result < 0 && result != -ENOENT && result != -ESRCH && result != -EBADF)
		sweep->error = -result;
}

static void begin(struct sweep *sweep)
{
	auto_fd sample = or_errno(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));

	sweep->is_wanted = false;
	sweep->ended = sweep->error = 0;
	sweep->pids = g_array_new(FALSE, FALSE, sizeof(pid_t));
	sweep->socket_mount = sample < 0 ? sample : procfs_mount_of(sample);
	note_result(sweep, sweep->socket_mount);
	note_result(sweep, identity_list_processes(sweep->identity, sweep->pids));
}

/* The id is a thread's if its process has lost its leader, which needs Linux 6.9. */
static int take_descriptor(pid_t pid, int number)
{
	auto_fd pidfd = or_errno(syscall(SYS_pidfd_open, pid, PIDFD_THREAD));

	if (pidfd == -EINVAL)
		pidfd = or_errno(syscall(SYS_pidfd_open, pid, 0));
	return pidfd < 0 ? pidfd : or_errno(syscall(SYS_pidfd_getfd, pidfd, number, 0));
}

static int visit_descriptor(struct sweep *sweep, int number)
{
	auto_fd file = procfs_open_fdinfo(sweep->pid, number);
	char text[FDINFO_HEAD];
	int result = procfs_read_start(file, text, sizeof(text));
	struct fdinfo info;

	if (result < 0 || !procfs_parse_fdinfo(text, &info) || info.mount != sweep->socket_mount ||
	    g_hash_table_contains(sweep->seen, GSIZE_TO_POINTER(info.inode)))
		return result;
	result = take_descriptor(sweep->pid, number);
	if (result >= 0) {
		g_hash_table_add(sweep->seen, GSIZE_TO_POINTER(info.inode));
		sweep->ended += sweep->visit(sweep->container, result);
	}
	return result;
}

/* Returns false once there is nothing left to visit. */
static bool step(struct sweep *sweep)
{
	const struct dirent *entry = sweep->descriptors ? readdir(sweep->descriptors) : NULL;
	char path[PROCFS_PATH_MAX];

	if (entry && g_ascii_isdigit(*entry->d_name))
		note_result(sweep,
			    visit_descriptor(sweep, (int)g_ascii_strtoll(entry->d_name, NULL, 10)));
	if (entry)
		return true;
	g_clear_pointer(&sweep->descriptors, closedir);
	if (!sweep->pids->len)
		return false;
	sweep->pid = g_array_index(sweep->pids, pid_t, sweep->pids->len - 1);
	g_array_set_size(sweep->pids, sweep->pids->len - 1);
	g_snprintf(path, sizeof(path), "/proc/%d/fdinfo", sweep->pid);
	sweep->descriptors = opendir(path);
	note_result(sweep, sweep->descriptors ? 0 : -errno);
	return true;
}

static void finish(struct sweep *sweep)
{
	g_clear_pointer(&sweep->pids, g_array_unref);
	g_hash_table_remove_all(sweep->seen);
	sweep->last_cost = sweep->cost;
	sweep->cost = 0;
	if (sweep->ended)
		container_log(
			sweep->container, B4NS_LOG_INFO,
			"ended %u switched connections that its network no longer lets through",
			sweep->ended);
	if (sweep->error && !sweep->retry_pause)
		container_log(sweep->container, B4NS_LOG_WARNING,
			      "cannot check all its connections against its changed network, and "
			      "will keep trying: %s",
			      g_strerror(sweep->error));
	sweep->retry_pause =
		sweep->error ? CLAMP(2 * sweep->retry_pause, FIRST_RETRY_US, LAST_RETRY_US) : 0;
}

static void on_timer(void *data);

static void run_until(struct sweep *sweep, gint64 deadline)
{
	gint64 now = g_get_monotonic_time();

	while ((sweep->pids || sweep->is_wanted) && now < deadline) {
		gint64 before = now;

		if (!sweep->pids)
			begin(sweep);
		else if (!step(sweep))
			finish(sweep);
		now = g_get_monotonic_time();
		sweep->cost += now - before;
	}
	if (sweep->pids || sweep->is_wanted || sweep->retry_pause)
		timer_start(sweep->container->loop, &sweep->timer,
			    g_get_monotonic_time() +
				    (sweep->pids || sweep->is_wanted ? 1 : sweep->retry_pause),
			    on_timer, sweep);
}

static void on_timer(void *data)
{
	struct sweep *sweep = data;

	sweep->is_wanted |= !sweep->pids && sweep->retry_pause;
	run_until(sweep, g_get_monotonic_time() + SLICE_US);
}

void sweep_start(struct sweep *sweep, sweep_fn visit)
{
	sweep->visit = visit;
	sweep->is_wanted = true;
	run_until(sweep, 0);
}

void sweep_finish(struct sweep *sweep)
{
	run_until(sweep, G_MAXINT64);
}

gint64 sweep_get_cost(const struct sweep *sweep)
{
	return sweep->last_cost;
}
