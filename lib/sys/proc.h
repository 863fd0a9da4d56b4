#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

enum { PROCFS_PATH_MAX = 64, FDINFO_HEAD = 192 };

struct fdinfo {
	int flags; /* the file's, and O_CLOEXEC */
	int mount;
	uint64_t inode;
	bool is_epoll;	/* with at least one entry */
	bool is_socket; /* set by procfs_foreach_fd() only */
};

struct epoll_entry {
	int fd;
	uint32_t events;
	uint64_t data;
	uint64_t inode;
	uint64_t device; /* as stat() gives it */
};

typedef bool (*fdinfo_fn)(int fd, const struct fdinfo *info, void *data);
typedef bool (*process_fn)(pid_t pid, void *data);

/* Stops when visit returns false. */
int procfs_foreach_process(process_fn visit, void *data);
/* A number that only processes of one network namespace share, whoever's they are; or 0. */
ino_t procfs_network_of(pid_t pid);

/* Opens /proc/PID/NAME; returns the descriptor or a negative errno. */
int procfs_open(pid_t pid, int flags, const char *name);
int procfs_open_fdinfo(pid_t pid, int fd);
/* From the start, so that one open file serves again and again. Returns the length, or an errno. */
int procfs_read_start(int file, char *text, size_t size);
/* The id of the mount that one of our own descriptors is on. */
int procfs_mount_of(int fd);
/* Stops when visit returns false. Takes one from *budget for each, and gives -E2BIG at 0. */
int procfs_foreach_fd(pid_t pid, size_t *budget, fdinfo_fn visit, void *data);
/* The struct epoll_entry of a process's epoll instance, or NULL. */
GArray *procfs_read_epoll(pid_t pid, int instance);
/* The process of a thread, by our numbering or by its own; or a negative errno. */
pid_t procfs_read_tgid(pid_t tid, bool its_own);

struct thread_status {
	char state; /* S for an interruptible sleep, D for any other */
	pid_t process;
	bool has_own_signal;	/* one that it does not block is pending for the thread */
	bool has_shared_signal; /* or for its process */
	uint64_t capabilities;	/* that it has, or could get */
	size_t table_size;	/* room for descriptors: up to twice the most that it has had */
};

/* All zero if the thread is gone. */
struct thread_status procfs_read_status(pid_t tid);

/* What follows "KEY:" at the start of a line, or NULL. Safe in a helper. */
const char *procfs_field(const char *text, const char *key);
bool procfs_parse_fdinfo(const char *text, struct fdinfo *info);
bool procfs_parse_epoll_entry(const char *line, struct epoll_entry *entry);
