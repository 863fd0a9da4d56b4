/*
 * A rootless engine routes between its bridges, and into tunnels, in a namespace of its own. To a
 * container all of that is just "by the gateway", so we must ask that namespace what really leaves
 * through its user-space stack.
 *
 * The kernel gives us only a number for it. It may have no process, and is then held by a mount,
 * so we try the namespaces of our processes and those mounted for them.
 */
#include "network/engine.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "network/routes.h"
#include "sys/bounds.h"
#include "sys/fd.h"
#include "sys/namespace.h"
#include "sys/netlink.h"
#include "sys/procfs.h"

struct engine {
	int namespace;
	struct routes *routes;
	bool known;
	struct uplink uplink;
};

struct search {
	struct routes *routes;
	int id;
	GHashTable *seen; /* inodes of namespaces */
	int found;
};

static bool is_new(struct search *search, int namespace)
{
	struct stat status;

	return fstat(namespace, &status) == 0 &&
	       g_hash_table_add(search->seen, GSIZE_TO_POINTER(status.st_ino));
}

/* Takes namespace. */
static void try_namespace(struct search *search, int namespace)
{
	auto_fd fd = namespace;

	if (search->found < 0 && is_new(search, fd) &&
	    routes_namespace_id(search->routes, fd) == search->id)
		search->found = fd_steal(&fd);
}

static void try_mounts(struct search *search, pid_t pid)
{
	enum { ROOT = 3, MOUNT_POINT, REST };
	g_autofree char *path = g_strdup_printf("/proc/%d/mountinfo", pid), *text = NULL;
	g_auto(GStrv) lines = NULL;

	if (!g_file_get_contents(path, &text, NULL, NULL))
		return;
	lines = g_strsplit(text, "\n", MAX_ROUTES);
	for (GStrv line = lines; *line; line++) {
		g_auto(GStrv) fields = g_strsplit(*line, " ", REST + 1);
		g_autofree char *point = NULL, *through = NULL;

		if (g_strv_length(fields) <= REST || !g_str_has_prefix(fields[ROOT], "net:["))
			continue;
		point = g_strcompress(fields[MOUNT_POINT]);
		through = g_strdup_printf("/proc/%d/root%s", pid, point);
		try_namespace(search,
			      open(through, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOFOLLOW));
	}
}

static bool try_process(pid_t pid, void *data)
{
	struct search *search = data;

	try_namespace(search, procfs_open(pid, O_RDONLY, "ns/net"));
	return search->found < 0;
}

/* Only of processes on the host's network: a container's own mounts are not to be trusted. */
static bool try_process_mounts(pid_t pid, void *data)
{
	struct search *search = data;
	auto_fd mounts = procfs_open(pid, O_RDONLY, "ns/mnt");

	if (procfs_network_of(pid) == procfs_network_of(getpid()) && is_new(search, mounts))
		try_mounts(search, pid);
	return search->found < 0;
}

static int open_sockets(void *data)
{
	int *fds = data;

	fds[0] = netlink_open(NETLINK_ROUTE, 0);
	fds[1] = netlink_open(NETLINK_ROUTE, ROUTE_EVENTS);
	return MIN(fds[0], fds[1]);
}

static void note_change(void *data)
{
	((struct engine *)data)->known = false;
}

void engine_release(struct engine *engine)
{
	g_clear_pointer(&engine->routes, routes_free);
	fd_clear(&engine->namespace);
	g_free(engine);
}

static struct engine *engine_new(struct loop *loop, int namespace)
{
	struct engine *engine = g_new0(struct engine, 1);
	int fds[2] = { -1, -1 };

	engine->namespace = namespace;
	if (namespace_run(namespace, open_sockets, fds, sizeof(fds)) >= 0)
		engine->routes = routes_new(loop, &fds[0], &fds[1], note_change, engine);
	fd_clear(&fds[0]);
	fd_clear(&fds[1]);

	if (!engine->routes)
		g_clear_pointer(&engine, engine_release);
	return engine;
}

struct engine *engine_find(struct loop *loop, struct routes *routes, int id)
{
	g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
	struct search search = { routes, id, seen, -1 };

	if (id < 0)
		return NULL;

	if (!try_process(getpid(), &search)) {
		close(search.found);
		return NULL;
	}
	procfs_foreach_process(try_process_mounts, &search);
	if (search.found < 0)
		procfs_foreach_process(try_process, &search);
	return search.found < 0 ? NULL : engine_new(loop, search.found);
}

struct hop engine_hop(struct engine *engine, const struct in6_addr *ip)
{
	if (!engine->known)
		routes_learn_uplink(engine->routes, &engine->uplink);
	engine->known = true;
	return (struct hop){ routes_lookup(engine->routes, ip), engine->uplink };
}
