/* What the processes of a running node tell about it. */
#include "node.h"

#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "fail.h"
#include "system.h"

#define COMMAND(commands, i) (&g_array_index(commands, struct command, i))

/* 0 for a process of another user. */
static guint64 get_network(pid_t pid)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/ns/net", pid);

	return system_inode(path);
}

static const char *get_config(const struct command *containerd)
{
	const char *path = system_find_flag(containerd->words, "--config");

	for (GStrv word = containerd->words; *word; word++)
		if (g_str_has_prefix(*word, "--config="))
			return *word + strlen("--config=");
	path = *path ? path : system_find_flag(containerd->words, "-c");
	return *path ? path : "/etc/containerd/config.toml";
}

/* The node has its own mounts, so the same path may be another file there. */
static bool reads(const struct command *containerd, const char *config)
{
	const char *path = get_config(containerd);
	g_autofree char *through = g_strdup_printf("/proc/%d/%s/%s", containerd->pid,
						   *path == '/' ? "root" : "cwd", path);
	struct stat ours, theirs;

	return stat(config, &ours) == 0 && stat(through, &theirs) == 0 &&
	       ours.st_dev == theirs.st_dev && ours.st_ino == theirs.st_ino;
}

static bool has_kubelet(const GArray *kubelets, guint64 network)
{
	for (guint i = 0; network && i < kubelets->len; i++)
		if (get_network(COMMAND(kubelets, i)->pid) == network)
			return true;
	return false;
}

char *node_find_config(GError **error)
{
	g_autoptr(GArray) kubelets = system_list_commands("kubelet");
	g_autoptr(GArray) all = system_list_commands("containerd");
	const struct command *found = NULL;
	guint count = 0;

	for (guint i = 0; i < all->len; i++) {
		if (has_kubelet(kubelets, get_network(COMMAND(all, i)->pid))) {
			found = COMMAND(all, i);
			count++;
		}
	}
	if (count == 1 && *get_config(found) == '/' && reads(found, get_config(found)))
		return g_strdup(get_config(found));
	fail(error, "%s, so name its config.toml with --containerd-config",
	     count == 1 ? "the node's containerd has its settings at a path of its own" :
	     count	? "more than one containerd runs beside a kubelet" :
			  "no containerd of yours runs beside a kubelet");
	return NULL;
}

/* In microseconds of the real-time clock. */
static gint64 get_start(pid_t pid)
{
	enum { START_TIME = 20 }; /* counted from the name */
	g_autofree char *text = process_read(pid, "stat");
	g_auto(GStrv) fields = g_strsplit(strrchr(text, ')') ? strrchr(text, ')') : "", " ", -1);
	struct timespec uptime;

	if (g_strv_length(fields) <= START_TIME)
		return G_MAXINT64;
	clock_gettime(CLOCK_BOOTTIME, &uptime);
	return g_get_real_time() - uptime.tv_sec * G_USEC_PER_SEC - uptime.tv_nsec / 1000 +
	       (g_ascii_strtoll(fields[START_TIME], NULL, 10) + 1) * G_USEC_PER_SEC /
		       sysconf(_SC_CLK_TCK);
}

static pid_t find_containerd(const char *config)
{
	g_autoptr(GArray) all = system_list_commands("containerd");

	for (guint i = 0; i < all->len; i++)
		if (reads(COMMAND(all, i), config))
			return COMMAND(all, i)->pid;
	return 0;
}

bool node_is_outdated(const char *config)
{
	pid_t pid = find_containerd(config);
	struct stat status;

	return pid && stat(config, &status) == 0 &&
	       get_start(pid) <
		       status.st_mtim.tv_sec * G_USEC_PER_SEC + status.st_mtim.tv_nsec / 1000;
}

bool node_is_running(const char *config)
{
	g_autoptr(GArray) shims = system_list_commands("containerd-shim-runc-v2");

	for (guint i = 0; i < shims->len; i++)
		if (get_network(COMMAND(shims, i)->pid) &&
		    g_str_equal(system_find_flag(COMMAND(shims, i)->words, "-namespace"), "k8s.io"))
			return true;
	return find_containerd(config) != 0;
}
