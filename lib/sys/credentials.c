/*
 * A credential helper makes one call for a thread, where the result depends on who calls: a UNIX
 * socket's path and credentials, a netlink socket's capabilities. It takes on the thread's root,
 * working directory, umask, ids, user namespace, capabilities and SELinux context, or does nothing
 * at all.
 *
 * The raw system calls are deliberate: libc's would signal threads that the copy does not have.
 */
#include "sys/credentials.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "sys/fd.h"
#include "sys/label.h"
#include "sys/proc.h"

#ifdef SYS_setresuid32
#define ID_CALL(name) SYS_##name##32
#else
#define ID_CALL(name) SYS_##name
#endif

enum {
	MAX_GROUPS = 4096,
	STATUS_SIZE = 64 * 1024,
	REAL = 0,
	EFFECTIVE,
	SAVED,
	FILESYSTEM,
	ID_KINDS,
};

struct job {
	struct credentials of;
	bool enters_owner, enters_own;
	pid_t parent;
	GArray *keep, *keep_at_first;
	helper_fn work;
	void *data;
};

struct identity {
	uint32_t uids[ID_KINDS], gids[ID_KINDS], groups[MAX_GROUPS];
	int group_count;
	uint64_t capabilities;
	mode_t umask;
};

/* Returns how many numbers the line has, or -1 if they do not fit. */
static int read_ids(const char *status, const char *key, uint32_t *ids, int most)
{
	const char *cursor = procfs_field(status, key);
	int count = 0;

	while (cursor) {
		char *end;

		cursor += strspn(cursor, " \t");
		if (*cursor == '\n')
			return count;
		if (count == most || !g_ascii_isdigit(*cursor))
			break;
		ids[count++] = (uint32_t)strtoul(cursor, &end, 10);
		cursor = end;
	}
	return -1;
}

/* The file gives ids as the namespace of whoever opened it has them. */
static bool read_identity(int proc, struct identity *identity)
{
	auto_fd file = openat(proc, "status", O_RDONLY | O_CLOEXEC);
	char status[STATUS_SIZE];
	ssize_t length = read(file, status, sizeof(status) - 1);
	const char *capabilities, *mask;

	if (length <= 0)
		return false;
	status[length] = '\0';
	capabilities = procfs_field(status, "CapEff");
	identity->capabilities = capabilities ? strtoull(capabilities, NULL, 16) : 0;
	mask = procfs_field(status, "Umask");
	identity->umask = mask ? (mode_t)strtoul(mask, NULL, 8) : 0777;
	identity->group_count = read_ids(status, "Groups", identity->groups, MAX_GROUPS);
	return identity->group_count >= 0 &&
	       read_ids(status, "Uid", identity->uids, ID_KINDS) == ID_KINDS &&
	       read_ids(status, "Gid", identity->gids, ID_KINDS) == ID_KINDS;
}

/* Where the namespace forbids setgroups, its processes still have the groups of who made it. */
static bool take_groups(const struct identity *identity)
{
	gid_t ours[MAX_GROUPS];

	return syscall(ID_CALL(setgroups), identity->group_count, identity->groups) == 0 ||
	       (getgroups(MAX_GROUPS, ours) == identity->group_count &&
		memcmp(ours, identity->groups, sizeof(*ours) * (size_t)identity->group_count) == 0);
}

/* Makes those of the wanted capabilities that we have effective, and drops all others. */
static bool limit_capabilities(uint64_t wanted)
{
	struct __user_cap_header_struct header = { _LINUX_CAPABILITY_VERSION_3, 0 };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];

	if (syscall(SYS_capget, &header, sets) < 0)
		return false;
	for (size_t i = 0; i < G_N_ELEMENTS(sets); i++) {
		sets[i].effective = sets[i].permitted &= (uint32_t)(wanted >> (32 * i));
		sets[i].inheritable = 0;
	}
	return syscall(SYS_capset, &header, sets) == 0;
}

static bool take_ids(const struct identity *identity)
{
	const uint32_t *uids = identity->uids, *gids = identity->gids;

	if (!take_groups(identity) || prctl(PR_SET_KEEPCAPS, 1) < 0 ||
	    syscall(ID_CALL(setresgid), gids[REAL], gids[EFFECTIVE], gids[SAVED]) < 0 ||
	    syscall(ID_CALL(setresuid), uids[REAL], uids[EFFECTIVE], uids[SAVED]) < 0 ||
	    !limit_capabilities(UINT64_MAX))
		return false;
	syscall(ID_CALL(setfsgid), gids[FILESYSTEM]);
	syscall(ID_CALL(setfsuid), uids[FILESYSTEM]);
	return limit_capabilities(UINT64_MAX);
}

static bool enter(bool needed, int user_namespace)
{
	return !needed || setns(user_namespace, CLONE_NEWUSER) == 0;
}

/* Ids are set in the container's namespace, since a nested one may not map them. */
static bool become(const struct job *job)
{
	struct identity identity;
	struct transition transition;

	if (label_prepare_transition(&transition, job->of.proc) < 0 ||
	    !enter(job->enters_owner, job->of.owner) || !read_identity(job->of.proc, &identity) ||
	    fchdir(job->of.root) < 0 || chroot(".") < 0)
		return false;
	/* If it may not be searched, relative paths fail from the root instead. */
	G_GNUC_UNUSED int moved = fchdir(job->of.cwd);
	umask(identity.umask);

	return take_ids(&identity) && enter(job->enters_own, job->of.own) &&
	       limit_capabilities(identity.capabilities) &&
	       (label_make_transition(&transition) || job->of.label_is_optional);
}

static void close_all_but(const GArray *keep)
{
	unsigned int next = 0;

	for (guint i = 0; i < keep->len; i++) {
		unsigned int fd = (unsigned int)g_array_index(keep, int, i);

		if (fd > next)
			syscall(SYS_close_range, next, fd - 1, 0);
		next = fd + 1;
	}
	syscall(SYS_close_range, next, ~0U, 0);
}

static int helper_main(void *data)
{
	const struct job *job = data;

	/* At once, since our copies keep other containers' sockets open. */
	close_all_but(job->keep_at_first);
	/* Changing ids resets both of the settings that follow. */
	if (!become(job) || prctl(PR_SET_DUMPABLE, 0) < 0 || prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 ||
	    getppid() != job->parent)
		return -EPERM;
	close_all_but(job->keep);
	return job->work(job->data);
}

static ino_t inode_of(int fd, const char *path)
{
	struct stat status;

	return fstatat(fd, path, &status, AT_EMPTY_PATH) == 0 ? status.st_ino : 0;
}

static int compare_fds(const void *a, const void *b)
{
	return *(const int *)a - *(const int *)b;
}

int credentials_open(struct credentials *credentials, pid_t tid, int owner)
{
	int proc = procfs_open(tid, O_PATH, "");

	*credentials = (struct credentials){ proc, -1, -1, -1, owner };
	if (proc < 0)
		return proc;
	credentials->own = openat(proc, "ns/user", O_RDONLY | O_CLOEXEC);
	credentials->root = openat(proc, "root", O_PATH | O_CLOEXEC);
	credentials->cwd = openat(proc, "cwd", O_PATH | O_CLOEXEC);
	if (credentials->own < 0 || credentials->root < 0 || credentials->cwd < 0)
		return -errno;
	if (owner < 0)
		credentials->owner = or_errno(fcntl(credentials->own, F_DUPFD_CLOEXEC, 0));
	return MIN(credentials->owner, 0);
}

void credentials_clear(struct credentials *credentials)
{
	fd_clear(&credentials->proc);
	fd_clear(&credentials->root);
	fd_clear(&credentials->cwd);
	fd_clear(&credentials->own);
	fd_clear(&credentials->owner);
}

struct helper *credentials_start_helper(const struct credentials *of, GArray *keep, helper_fn work,
					void *data)
{
	const int needed[] = { of->proc, of->root, of->cwd, of->own, of->owner };
	g_autoptr(GArray) at_first =
		g_array_append_vals(g_array_copy(keep), needed, G_N_ELEMENTS(needed));
	struct job job = { *of,
			   inode_of(of->owner, "") != inode_of(AT_FDCWD, "/proc/self/ns/user"),
			   inode_of(of->own, "") != inode_of(of->owner, ""),
			   getpid(),
			   keep,
			   at_first,
			   work,
			   data };

	g_array_sort(keep, compare_fds);
	g_array_sort(at_first, compare_fds);
	return helper_start(0, helper_main, &job, sizeof(job));
}
