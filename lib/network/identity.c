/*
 * Which network namespace is the container's.
 *
 * At the hand-over the process is the runtime's and not dumpable, so its ns/net is closed to us.
 * Its net/dev is open to all, and has an inode that is the namespace's own. We note that, and open
 * the namespace later, through the first trapped thread that has the same one.
 */
#include "network/identity.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "sys/fd.h"
#include "sys/store.h"

static void read_anchor(struct identity *identity)
{
	struct stat status;

	if (fstat(identity->anchor, &status) == 0)
		identity->inode = status.st_ino;
	identity->is_host = identity_has_process(identity, getpid());
}

int identity_learn(struct identity *identity, const struct b4ns_container *container, pid_t pid)
{
	int anchor = procfs_open(pid, O_RDONLY, "net/dev");

	if (anchor < 0)
		return anchor == -ENOENT ? -ESRCH : anchor;
	identity->anchor = anchor;
	store_put(container->context->store, anchor, "net.%s", container->key);
	read_anchor(identity);
	identity_note_process(identity, pid);
	return 0;
}

void identity_resume(struct identity *identity, const struct b4ns_container *container)
{
	identity->anchor = store_take(container->context->store, "net.%s", container->key);
	read_anchor(identity);
}

void identity_clear(struct identity *identity, const struct b4ns_container *container)
{
	store_close(container->context->store, &identity->anchor);
}

bool identity_has_process(const struct identity *identity, pid_t pid)
{
	return identity->inode && procfs_network_of(pid) == identity->inode;
}

struct visitor {
	const struct identity *identity;
	process_fn visit;
	void *data;
};

static bool visit_if_inside(pid_t pid, void *data)
{
	const struct visitor *visitor = data;

	return !identity_has_process(visitor->identity, pid) || visitor->visit(pid, visitor->data);
}

int identity_foreach_process(const struct identity *identity, process_fn visit, void *data)
{
	return procfs_foreach_process(visit_if_inside, &(struct visitor){ identity, visit, data });
}

struct process {
	pid_t pid; /* of one of its threads, if its leader has ended */
	pid_t parent;
	uint64_t start;
	ino_t network, mounts;
};

static int read_stat(struct process *process)
{
	enum { PARENT = 2, START = 20 }; /* the fields after the name */
	auto_fd file = procfs_open(process->pid, O_RDONLY, "stat");
	g_auto(GStrv) fields = NULL;
	char text[512];
	int result = procfs_read_start(file, text, sizeof(text));

	if (result < 0 || !strrchr(text, ')'))
		return result;
	fields = g_strsplit(strrchr(text, ')'), " ", START + 2);
	if (g_strv_length(fields) > START) {
		process->parent = (pid_t)g_ascii_strtoll(fields[PARENT], NULL, 10);
		process->start = g_ascii_strtoull(fields[START], NULL, 10);
	}
	return 0;
}

void identity_note_process(struct identity *identity, pid_t pid)
{
	struct process process = { pid };

	if (identity->first || read_stat(&process) < 0)
		return;
	identity->first = pid;
	identity->first_start = process.start;
}

static ino_t find_namespace(pid_t pid, const char *kind)
{
	char path[PROCFS_PATH_MAX];
	struct stat status;

	g_snprintf(path, sizeof(path), "/proc/%d/ns/%s", pid, kind);
	return stat(path, &status) == 0 ? status.st_ino : 0;
}

/* A leader that has ended has no namespaces or descriptors, but its other threads may. */
static void find_living_thread(struct process *process)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/task", process->pid);
	g_autoptr(GDir) threads = g_dir_open(path, 0, NULL);

	for (const char *name; threads && !process->network && (name = g_dir_read_name(threads));) {
		process->pid = (pid_t)g_ascii_strtoll(name, NULL, 10);
		process->network = procfs_network_of(process->pid);
	}
}

struct listing {
	const struct identity *identity;
	ino_t host_network, host_pids;
	GHashTable *processes; /* by pid; all that are not on the host's network */
	GHashTable *mounts;    /* the mount namespaces that are the container's alone */
	int error;
};

static bool is_inside(const struct identity *identity, const struct process *process)
{
	return process->network == identity->inode ||
	       (process->pid == identity->first && process->start == identity->first_start);
}

static bool list_process(pid_t pid, void *data)
{
	struct listing *listing = data;
	struct process process = { pid, .network = procfs_network_of(pid) };
	int result;

	if (!process.network)
		find_living_thread(&process);
	if (!process.network || process.network == listing->host_network)
		return true;
	result = read_stat(&process);
	if (result < 0 && result != -ENOENT && result != -ESRCH)
		listing->error = result;
	process.mounts = find_namespace(process.pid, "mnt");
	if (process.mounts && is_inside(listing->identity, &process) &&
	    find_namespace(process.pid, "pid") != listing->host_pids)
		g_hash_table_add(listing->mounts, GSIZE_TO_POINTER(process.mounts));
	g_hash_table_insert(listing->processes, GINT_TO_POINTER(pid),
			    g_memdup2(&process, sizeof(process)));
	return true;
}

/* One that has left still has the container's mounts, or an ancestor that has. */
static bool is_member(const struct listing *listing, const struct process *process)
{
	enum { MAX_ANCESTORS = 256 };

	for (int i = 0; process && i < MAX_ANCESTORS; i++) {
		if (is_inside(listing->identity, process) ||
		    g_hash_table_contains(listing->mounts, GSIZE_TO_POINTER(process->mounts)))
			return true;
		process = g_hash_table_lookup(listing->processes, GINT_TO_POINTER(process->parent));
	}
	return false;
}

int identity_list_processes(const struct identity *identity, GArray *pids)
{
	g_autoptr(GHashTable) processes = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	g_autoptr(GHashTable) mounts = g_hash_table_new(NULL, NULL);
	struct listing listing = { identity, procfs_network_of(getpid()),
				   find_namespace(getpid(), "pid"), processes, mounts };
	int result = procfs_foreach_process(list_process, &listing);
	struct process *process;
	GHashTableIter each;

	g_hash_table_iter_init(&each, processes);
	while (g_hash_table_iter_next(&each, NULL, (void **)&process))
		if (is_member(&listing, process))
			g_array_append_val(pids, process->pid);
	return MIN(result, listing.error);
}
