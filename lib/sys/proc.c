/*
 * What /proc tells about descriptors. All of it comes from fdinfo, which the owner of a user
 * namespace may read whatever the process's uid; /proc/PID/fd is for that uid alone.
 */
#include "sys/proc.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "sys/fd.h"

G_DEFINE_AUTOPTR_CLEANUP_FUNC(DIR, closedir)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(FILE, fclose)

int procfs_foreach_process(process_fn visit, void *data)
{
	g_autoptr(GDir) all = g_dir_open("/proc", 0, NULL);
	const char *name;

	while (all && (name = g_dir_read_name(all)))
		if (g_ascii_isdigit(*name) && !visit((pid_t)g_ascii_strtoll(name, NULL, 10), data))
			break;
	return all ? 0 : -EMFILE;
}

ino_t procfs_network_of(pid_t pid)
{
	char path[PROCFS_PATH_MAX];
	struct stat status;

	g_snprintf(path, sizeof(path), "/proc/%d/net/dev", pid);
	return stat(path, &status) == 0 ? status.st_ino : 0;
}

int procfs_open(pid_t pid, int flags, const char *name)
{
	char path[PROCFS_PATH_MAX];

	g_snprintf(path, sizeof(path), "/proc/%d/%s", pid, name);
	return or_errno(open(path, flags | O_CLOEXEC));
}

int procfs_open_fdinfo(pid_t pid, int fd)
{
	char name[PROCFS_PATH_MAX];

	g_snprintf(name, sizeof(name), "fdinfo/%d", fd);
	return procfs_open(pid, O_RDONLY, name);
}

const char *procfs_field(const char *text, const char *key)
{
	size_t length = strlen(key);

	for (const char *line = text; line; line = strchr(line, '\n')) {
		line += *line == '\n';
		if (strncmp(line, key, length) == 0 && line[length] == ':')
			return line + length + 1;
	}
	return NULL;
}

bool procfs_parse_fdinfo(const char *text, struct fdinfo *info)
{
	const char *flags = procfs_field(text, "flags"), *mount = procfs_field(text, "mnt_id");
	const char *inode = procfs_field(text, "ino");

	if (!flags || !mount || !inode)
		return false;
	*info = (struct fdinfo){ .flags = (int)strtol(flags, NULL, 8),
				 .mount = (int)strtol(mount, NULL, 10),
				 .inode = strtoull(inode, NULL, 10),
				 .is_epoll = procfs_field(inode, "tfd") != NULL };
	return true;
}

int procfs_read_start(int file, char *text, size_t size)
{
	ssize_t length = file < 0 ? 0 : pread(file, text, size - 1, 0);

	if (file < 0 || length < 0)
		return file < 0 ? file : -errno;
	text[length] = '\0';
	return (int)length;
}

static int read_fdinfo(int file, struct fdinfo *info)
{
	char text[FDINFO_HEAD];
	int result = procfs_read_start(file, text, sizeof(text));

	if (result < 0)
		return result;
	return procfs_parse_fdinfo(text, info) ? 0 : -EPROTO;
}

int procfs_mount_of(int fd)
{
	auto_fd file = procfs_open_fdinfo(gettid(), fd);
	struct fdinfo info = { 0 };
	int result = read_fdinfo(file, &info);

	return result < 0 ? result : info.mount;
}

static int find_socket_mount(void)
{
	auto_fd sample = or_errno(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));

	return sample < 0 ? sample : procfs_mount_of(sample);
}

int procfs_foreach_fd(pid_t pid, size_t *budget, fdinfo_fn visit, void *data)
{
	int socket_mount = find_socket_mount();
	auto_fd folder = procfs_open(pid, O_RDONLY | O_DIRECTORY, "fdinfo");
	g_autoptr(DIR) listing = folder < 0 ? NULL : fdopendir(folder);
	const struct dirent *entry;

	if (!listing)
		return folder < 0 ? folder : -errno;
	fd_steal(&folder);
	if (socket_mount < 0)
		return socket_mount;
	while ((entry = readdir(listing))) {
		auto_fd file = -1;
		struct fdinfo info;

		if (!g_ascii_isdigit(entry->d_name[0]))
			continue;
		if (!*budget)
			return -E2BIG;
		--*budget;
		file = or_errno(openat(dirfd(listing), entry->d_name, O_RDONLY | O_CLOEXEC));
		if (file < 0 && file != -ENOENT)
			return file;
		if (read_fdinfo(file, &info) < 0)
			continue;
		info.is_socket = info.mount == socket_mount;
		if (!visit((int)strtol(entry->d_name, NULL, 10), &info, data))
			break;
	}
	return 0;
}

static bool number_after(const char **cursor, const char *label, int base, uint64_t *value)
{
	const char *found = strstr(*cursor, label);
	char *end;

	if (!found)
		return false;
	found += strlen(label);
	*value = strtoull(found, &end, base);
	*cursor = end;
	return end != found;
}

bool procfs_parse_epoll_entry(const char *line, struct epoll_entry *entry)
{
	enum { MINOR_BITS = 20 }; /* the kernel's own encoding of a device */
	uint64_t fd, events, device;

	if (!g_str_has_prefix(line, "tfd:") || !number_after(&line, "tfd:", 10, &fd) ||
	    !number_after(&line, "events:", 16, &events) ||
	    !number_after(&line, "data:", 16, &entry->data) ||
	    !number_after(&line, "ino:", 16, &entry->inode) ||
	    !number_after(&line, "sdev:", 16, &device))
		return false;
	entry->fd = (int)fd;
	entry->events = (uint32_t)events;
	entry->device = makedev((unsigned int)(device >> MINOR_BITS),
				(unsigned int)(device & ((1U << MINOR_BITS) - 1)));
	return true;
}

GArray *procfs_read_epoll(pid_t pid, int instance)
{
	auto_fd fd = procfs_open_fdinfo(pid, instance);
	g_autoptr(FILE) file = fd < 0 ? NULL : fdopen(fd, "r");
	g_autoptr(GArray) entries = NULL;
	struct epoll_entry entry;
	char line[256];

	if (!file)
		return NULL;
	fd_steal(&fd);
	entries = g_array_new(FALSE, FALSE, sizeof(entry));
	while (fgets(line, sizeof(line), file))
		if (procfs_parse_epoll_entry(line, &entry))
			g_array_append_val(entries, entry);
	return ferror(file) ? NULL : g_steal_pointer(&entries);
}

pid_t procfs_read_tgid(pid_t tid, bool its_own)
{
	auto_fd file = procfs_open(tid, O_RDONLY, "status");
	char text[4096], *end;
	int result = procfs_read_start(file, text, sizeof(text));
	const char *cursor = result < 0 ? NULL : procfs_field(text, its_own ? "NStgid" : "Tgid");
	pid_t tgid = result < 0 ? result : -ESRCH;

	/* One number for each PID namespace, the innermost last. */
	for (; cursor && *cursor == '\t'; cursor = end)
		tgid = (pid_t)strtol(cursor + 1, &end, 10);
	return tgid;
}

static uint64_t number_of(const char *text, const char *key, int base)
{
	const char *field = procfs_field(text, key);

	return field ? strtoull(field, NULL, base) : 0;
}

struct thread_status procfs_read_status(pid_t tid)
{
	auto_fd file = procfs_open(tid, O_RDONLY, "status");
	char text[8192];
	const char *state = procfs_read_start(file, text, sizeof(text)) < 0 ?
				    NULL :
				    procfs_field(text, "State");
	uint64_t blocked;

	if (!state)
		return (struct thread_status){ 0 };
	blocked = number_of(text, "SigBlk", 16);
	return (struct thread_status){ state[1],
				       (pid_t)number_of(text, "Tgid", 10),
				       (number_of(text, "SigPnd", 16) & ~blocked) != 0,
				       (number_of(text, "ShdPnd", 16) & ~blocked) != 0,
				       number_of(text, "CapBnd", 16) |
					       number_of(text, "CapPrm", 16),
				       number_of(text, "FDSize", 10) };
}
