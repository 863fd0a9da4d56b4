/*
 * Finding network namespaces. The kernel gives us only a number for the one at a veth's other end.
 * It may have no process, and is then held by a mount, so we try the namespaces of our processes
 * and those mounted for them.
 */
#include "network/namespaces.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "sys/bounds.h"
#include "sys/fd.h"
#include "sys/proc.h"

struct search {
	GHashTable *seen; /* inodes of namespaces */
	ino_t host;	  /* as procfs_network_of() has it */
	void (*visit_mount)(struct search *search, pid_t pid, ino_t inode, const char *point);

	struct routes *routes;
	int id;
	struct found_namespace found;
	ino_t found_network;

	ino_t wanted;
	GPtrArray *points;
};

static ino_t inode_of(int fd)
{
	struct stat status;

	return fstat(fd, &status) == 0 ? status.st_ino : 0;
}

static bool is_new(struct search *search, ino_t inode)
{
	return inode && g_hash_table_add(search->seen, GSIZE_TO_POINTER(inode));
}

static void visit_mounts(struct search *search, pid_t pid)
{
	enum { ROOT = 3, MOUNT_POINT, REST };
	static const char prefix[] = "net:[";
	g_autofree char *path = g_strdup_printf("/proc/%d/mountinfo", pid), *text = NULL;
	g_auto(GStrv) lines = NULL;

	if (!g_file_get_contents(path, &text, NULL, NULL))
		return;
	lines = g_strsplit(text, "\n", MAX_ROUTES);
	for (GStrv line = lines; *line; line++) {
		g_auto(GStrv) fields = g_strsplit(*line, " ", REST + 1);
		g_autofree char *point = NULL;

		if (g_strv_length(fields) <= REST || !g_str_has_prefix(fields[ROOT], prefix))
			continue;
		point = g_strcompress(fields[MOUNT_POINT]);
		search->visit_mount(search, pid,
				    g_ascii_strtoull(fields[ROOT] + strlen(prefix), NULL, 10),
				    point);
	}
}

/* Only of processes on the host's network: a container's own mounts are not to be trusted. */
static bool visit_process_mounts(pid_t pid, void *data)
{
	struct search *search = data;
	auto_fd mounts = procfs_open(pid, O_RDONLY, "ns/mnt");

	if (mounts >= 0 && procfs_network_of(pid) == search->host &&
	    is_new(search, inode_of(mounts)))
		visit_mounts(search, pid);
	return search->found.fd < 0;
}

/* Takes namespace. */
static bool try_namespace(struct search *search, int namespace)
{
	auto_fd fd = namespace;

	if (search->found.fd < 0 && is_new(search, inode_of(fd)) &&
	    routes_namespace_id(search->routes, fd) == search->id)
		search->found.fd = fd_steal(&fd);
	return search->found.fd >= 0;
}

static void try_mount(struct search *search, pid_t pid, G_GNUC_UNUSED ino_t inode,
		      const char *point)
{
	g_autofree char *through = g_strdup_printf("/proc/%d/root%s", pid, point);

	search->found.is_outside = try_namespace(
		search, open(through, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOFOLLOW));
}

/* Whatever a container of ours starts has its seccomp filter, and can never shed it. */
static bool is_unfiltered(pid_t pid)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/status", pid), *text = NULL;
	const char *mode =
		g_file_get_contents(path, &text, NULL, NULL) ? procfs_field(text, "Seccomp") : NULL;

	return mode && g_ascii_strtoull(mode, NULL, 10) == 0;
}

static bool try_process(pid_t pid, void *data)
{
	struct search *search = data;

	if (search->found.fd < 0 && try_namespace(search, procfs_open(pid, O_RDONLY, "ns/net")))
		search->found_network = procfs_network_of(pid);
	search->found.is_outside = search->found_network &&
				   procfs_network_of(pid) == search->found_network &&
				   is_unfiltered(pid);
	return !search->found.is_outside;
}

struct found_namespace namespaces_find(struct routes *routes, int id)
{
	g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
	struct search search = { seen, procfs_network_of(getpid()), try_mount, routes, id, { -1 } };

	if (try_namespace(&search, procfs_open(getpid(), O_RDONLY, "ns/net")))
		return (struct found_namespace){ search.found.fd, true, true };
	procfs_foreach_process(visit_process_mounts, &search);
	if (search.found.fd < 0)
		procfs_foreach_process(try_process, &search);
	return search.found;
}

static void add_point(struct search *search, G_GNUC_UNUSED pid_t pid, ino_t inode,
		      const char *point)
{
	if (inode == search->wanted)
		g_ptr_array_add(search->points, g_strdup(point));
}

GPtrArray *namespaces_list_mounts(int namespace)
{
	g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
	struct search search = { seen,
				 procfs_network_of(getpid()),
				 add_point,
				 .found.fd = -1,
				 .wanted = inode_of(namespace),
				 .points = g_ptr_array_new_with_free_func(g_free) };

	procfs_foreach_process(visit_process_mounts, &search);
	return search.points;
}
