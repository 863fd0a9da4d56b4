/*
 * A deputy makes one call in a thread's stead, where the result depends on who calls: a UNIX
 * socket's path and credentials, a netlink socket's capabilities. It takes on the thread's root,
 * working directory, ids, user namespace and capabilities, or does nothing at all.
 *
 * The raw system calls are deliberate: libc's would signal threads that the copy does not have.
 */
#include "notify/deputy.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "fd.h"
#include "notify/procfs.h"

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

struct errand {
	int proc, root, cwd;
	int owner, own; /* user namespaces to enter in turn; negative for one we are in already */
	pid_t parent;
	const GArray *keep;
	helper_fn work;
	void *data;
};

struct identity {
	uint32_t uids[ID_KINDS], gids[ID_KINDS], groups[MAX_GROUPS];
	int group_count;
	uint64_t capabilities;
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
	const char *capabilities;

	if (length <= 0)
		return false;
	status[length] = '\0';
	capabilities = procfs_field(status, "CapEff");
	identity->capabilities = capabilities ? strtoull(capabilities, NULL, 16) : 0;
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

static bool enter(int user_namespace)
{
	return user_namespace < 0 || setns(user_namespace, CLONE_NEWUSER) == 0;
}

/* Ids are set in the container's namespace, since a nested one may not map them. */
static bool become(const struct errand *errand)
{
	struct identity identity;

	if (!enter(errand->owner) || !read_identity(errand->proc, &identity) ||
	    fchdir(errand->root) < 0 || chroot(".") < 0)
		return false;
	/* If it may not be searched, relative paths fail from the root instead. */
	G_GNUC_UNUSED int moved = fchdir(errand->cwd);

	return take_ids(&identity) && enter(errand->own) &&
	       limit_capabilities(identity.capabilities);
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

static int deputy_main(void *data)
{
	const struct errand *errand = data;

	/* Changing ids resets both of the settings that follow. */
	if (!become(errand) || prctl(PR_SET_DUMPABLE, 0) < 0 ||
	    prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != errand->parent)
		return -EPERM;
	close_all_but(errand->keep);
	return errand->work(errand->data);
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

struct helper *deputy_start(const struct channel *channel, const struct slot *slot, int owner,
			    GArray *keep, helper_fn work, void *data)
{
	auto_fd proc = procfs_open((pid_t)slot->request.pid, O_PATH, "");
	auto_fd own = openat(proc, "ns/user", O_RDONLY | O_CLOEXEC);
	auto_fd root = openat(proc, "root", O_PATH | O_CLOEXEC);
	auto_fd cwd = openat(proc, "cwd", O_PATH | O_CLOEXEC);
	struct errand errand = { proc, root, cwd, owner < 0 ? own : owner, own, getpid(),
				 keep, work, data };

	/* Only if the thread still waits are these its own, and not those of an heir to its id. */
	if (own < 0 || root < 0 || cwd < 0 || !channel_is_waiting(channel, slot))
		return NULL;
	if (inode_of(errand.own, "") == inode_of(errand.owner, ""))
		errand.own = -1;
	if (inode_of(errand.owner, "") == inode_of(AT_FDCWD, "/proc/self/ns/user"))
		errand.owner = -1;
	g_array_sort(keep, compare_fds);
	return helper_start(0, deputy_main, &errand, sizeof(errand));
}
