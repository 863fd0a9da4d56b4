#pragma once

#include <linux/seccomp.h>

#include "policy/address.h"
#include "sys/fdinfos.h"
#include "sys/label.h"
#include "sys/proc.h"

/* The last call that we made for a thread, and its result: see call_recall(). */
struct memo {
	bool valid;
	bool lost; /* the answer is known not to have arrived */
	gint64 when;
	struct seccomp_data data;
	uint64_t args[6];
	uint64_t cookie;
	struct raw_address address;
	int64_t result;
};

/* A search for the copies of a socket. It is slow, so it outlasts a signal: see switch/install.c.
 */
struct copies {
	uint64_t cookie; /* of the socket at the call's descriptor; 0 if there is no search */
	uint64_t old_cookie, inode; /* of the socket that is being replaced */
	GArray *own;		    /* descriptor numbers in the caller's table */
	pid_t other_pid;	    /* another process that has one, or 0 */
	int other_fd;
	bool complete;
	GArray *registrations; /* that the old socket needs again if it is put back, or NULL */
};

/* The same for a search of the whole table for a socket's epoll registrations. */
struct searched {
	uint64_t inode; /* 0 once a call has been answered */
	gint64 when;
	GArray *registrations;
};

/* A thread that makes trapped calls. */
struct task {
	pid_t tid;
	int pidfd;
	bool by_leader;		 /* the kernel is too old to give a pidfd for a thread */
	int threads;		 /* /proc/TID/task */
	int label;		 /* /proc/TID/attr/current */
	struct fdinfos *fdinfos; /* shared by all of the container's */
	GList link;

	struct memo memo;
	struct copies copies;
	struct searched searched;
	uint32_t instances; /* see switch/instances.c */
	gint64 instances_found;
	bool is_vetted;		    /* we have read its capabilities */
	gint64 searches_paid_until; /* see task_charge() */
	uint64_t sealed;	    /* the last socket that we sealed for it */
	uint64_t unacknowledged;    /* a socket whose handshake we have yet to finish: see
				       switch/outbound.c */
};

struct tasks;

struct tasks *tasks_new(struct loop *loop);
void tasks_free(struct tasks *tasks);
/* The task lasts until the next call of this. */
struct task *tasks_get(struct tasks *tasks, pid_t tid);

/* Our own descriptor for the thread's, or a negative errno. */
int task_take_fd(struct task *task, int fd);
int process_take_fd(pid_t pid, int fd);
int task_read_fdinfo(struct task *task, int fd, struct fdinfo *info);
/* sample is any socket, which tells whether there are labels. */
int task_read_label(struct task *task, int sample, struct label *label);
/* True as well if we cannot tell. */
bool task_has_threads(struct task *task);
/* Whether it has no free descriptor below its limit. This reads the whole table. */
bool task_is_out_of_fds(const struct task *task);

/* Notes a search on its behalf, through this many descriptors and entries of epoll sets. */
void task_charge(struct task *task, size_t descriptors, size_t entries);
/* Whether such searches have taken longer of late than switching can gain. */
bool task_is_costly(const struct task *task);

/* All or nothing: 0, -EFAULT, or the errno that says why we may not. */
int task_read(const struct task *task, uint64_t address, void *buffer, size_t size);
int task_write(const struct task *task, uint64_t address, const void *buffer, size_t size);
/* Gives an address back as accept does: as much as there is room for, and its whole length. */
int task_write_name(const struct task *task, uint64_t address, uint64_t length, socklen_t room,
		    const struct raw_address *name);
