/*
 * Finds the user-space stack behind a tap. A tap that has none is the container's own work.
 *
 * The proof is that a process on the host's network holds the tap. But pasta or Yama may close its
 * descriptors to us, and slirp4netns gets its one only after the routes are made. So it is also
 * enough that the user's own stack names this namespace in its command line, and is not seen to
 * hold another tap. That is the quicker search, and comes first.
 */
#include "network/stack.h"

#include <fcntl.h>
#include <linux/if_tun.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "network/namespaces.h"
#include "sys/bounds.h"
#include "sys/fd.h"
#include "sys/proc.h"
#include "sys/task.h"

struct search {
	int namespace;
	const struct link *tap;
	pid_t former;
	ino_t host;	   /* as procfs_network_of() has it */
	GPtrArray *mounts; /* of the namespace; NULL until they are needed */
	size_t budget;
	pid_t visiting;
	bool holds_ours, holds_other;
	struct stack found;
};

static bool is_our_namespace(const struct search *search, int folder, const char *path)
{
	struct stat ours, theirs;

	return fstat(search->namespace, &ours) == 0 &&
	       fstatat(folder, path, &theirs, AT_EMPTY_PATH) == 0 && ours.st_dev == theirs.st_dev &&
	       ours.st_ino == theirs.st_ino;
}

/* A process's fdinfo gives its tap's name. Only the descriptor itself tells the namespace. */
static void examine_tap(struct search *search, int fd, const char *name)
{
	g_autofree char *line = g_strdup_printf("\t%s\n", search->tap->name);
	auto_fd tap =
		g_str_has_prefix(name, line) ? process_take_fd(search->visiting, fd) : -ENODEV;
	auto_fd namespace = tap < 0 ? -1 : ioctl(tap, TUNGETDEVNETNS);

	search->holds_ours = namespace >= 0 && is_our_namespace(search, namespace, "");
	search->holds_other |= !search->holds_ours && tap != -EPERM && tap != -EACCES;
}

static bool visit_descriptor(int fd, const struct fdinfo *info, void *data)
{
	struct search *search = data;
	auto_fd file = info->is_socket ? -1 : procfs_open_fdinfo(search->visiting, fd);
	char text[FDINFO_HEAD];
	const char *name =
		procfs_read_start(file, text, sizeof(text)) > 0 ? procfs_field(text, "iff") : NULL;

	if (name)
		examine_tap(search, fd, name);
	return !search->holds_ours;
}

static void look_for_taps(struct search *search, pid_t pid)
{
	search->visiting = pid;
	search->holds_ours = search->holds_other = false;
	procfs_foreach_fd(pid, &search->budget, visit_descriptor, search);
}

static GStrv read_command(pid_t pid)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/cmdline", pid), *words = NULL;
	g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
	gsize length = 0;

	g_file_get_contents(path, &words, &length, NULL);
	for (gsize at = 0; at < length; at += strlen(words + at) + 1)
		g_strv_builder_add(builder, words + at);
	return g_strv_builder_end(builder);
}

static bool names_namespace(struct search *search, const char *target)
{
	g_autofree char *path = NULL;

	if (g_ascii_string_to_unsigned(target, 10, 1, G_MAXINT, NULL, NULL)) {
		path = g_strdup_printf("/proc/%s/ns/net", target);
		return is_our_namespace(search, AT_FDCWD, path);
	}
	path = g_canonicalize_filename(target, "/run/netns");
	if (is_our_namespace(search, AT_FDCWD, path))
		return true;
	/* An engine mounts it in a mount namespace of its own. */
	if (!search->mounts)
		search->mounts = namespaces_list_mounts(search->namespace);
	return g_ptr_array_find_with_equal_func(search->mounts, path, g_str_equal, NULL);
}

/* Returns RootlessKit's child, which holds the tap, if its namespace is ours; or else 0. */
static pid_t find_rootlesskit_child(const struct search *search, const char *folder)
{
	g_autofree char *file = g_build_filename(folder, "child_pid", NULL), *text = NULL;
	pid_t child =
		g_file_get_contents(file, &text, NULL, NULL) ? (pid_t)strtol(text, NULL, 10) : 0;
	g_autofree char *own = g_strdup_printf("/proc/%d/ns/net", child);
	g_autofree char *detached = g_strdup_printf("/proc/%d/root/%s/netns", child, folder);

	return is_our_namespace(search, AT_FDCWD, own) ||
			       is_our_namespace(search, AT_FDCWD, detached) ?
		       child :
		       0;
}

/* Anyone can write any command line. The folder of a process belongs to its effective user. */
static bool is_users(pid_t pid)
{
	auto_fd folder = procfs_open(pid, O_PATH, "");
	struct stat status;

	return fstat(folder, &status) == 0 && (status.st_uid == geteuid() || status.st_uid == 0);
}

static bool try_command(pid_t pid, void *data)
{
	struct search *search = data;
	g_auto(GStrv) argv = NULL;
	const char *target;
	pid_t holder;

	if (pid == search->former || procfs_network_of(pid) != search->host)
		return true;
	argv = read_command(pid);
	if (!stack_options_parse(argv, &search->found.options, &target) || !target ||
	    !is_users(pid))
		return true;
	if (search->found.options.is_rootlesskit)
		holder = find_rootlesskit_child(search, target);
	else
		holder = names_namespace(search, target) ? pid : 0;
	if (!holder)
		return true;
	look_for_taps(search, holder);
	if (search->holds_ours || !search->holds_other)
		search->found.pid = pid;
	return !search->found.pid;
}

static bool try_descriptors(pid_t pid, void *data)
{
	struct search *search = data;
	g_auto(GStrv) argv = NULL;
	const char *target;

	if (pid == getpid() || procfs_network_of(pid) != search->host)
		return true;
	look_for_taps(search, pid);
	if (!search->holds_ours)
		return search->budget > 0;
	argv = read_command(pid);
	search->found.pid = pid;
	/* We cannot know what a program of another name does with the traffic. */
	if (!stack_options_parse(argv, &search->found.options, &target))
		memset(search->found.options.diverts, true, sizeof(search->found.options.diverts));
	return false;
}

struct stack stack_find(int namespace, const struct link *tap, pid_t former)
{
	struct search search = { namespace, tap, former, procfs_network_of(getpid()),
				 .budget = MAX_SCANNED };

	procfs_foreach_process(try_command, &search);
	if (!search.found.pid)
		procfs_foreach_process(try_descriptors, &search);
	g_clear_pointer(&search.mounts, g_ptr_array_unref);
	return search.found;
}
