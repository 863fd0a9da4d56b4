#pragma once

#include "ledger.h"

struct call_type;

/* A socket under one of a task's descriptors. */
struct holding {
	int fd;
	struct life *life;
};

/* The system call that a task is in. */
struct call {
	const struct call_type
		*type; /* NULL for none, or one that has nothing to do with sockets */
	uint64_t args[6];
	struct holding subject; /* with no life, if the call is about no socket */
	struct step *step;
	GArray *at_risk; /* struct holding: what the call may close in passing */
	bool trapped;
};

/* A traced thread. */
struct task {
	struct ledger *ledger;
	pid_t tid, pid;
	struct call call;
	bool exiting;
};

struct task *task_new(struct ledger *ledger, pid_t tid);
void task_free(struct task *task);
void task_clear_call(struct task *task);
bool task_read(const struct task *task, uint64_t address, void *buffer, size_t size);

/* The life of the socket that the task has just made; NULL if another thread has closed it. */
struct life *task_begin_life(const struct task *task, int fd, enum role role);
/* The life of the socket under fd, or NULL. One that we did not see made is taken as inherited. */
struct life *task_find_life(const struct task *task, int fd);
/* The known sockets under the descriptors from first to last, as an array of struct holding. */
GArray *task_list_holdings(const struct task *task, unsigned int first, unsigned int last);
/* getsockname() on the task's descriptor. Returns the length, or 0. */
socklen_t task_get_name(const struct task *task, int fd, struct sockaddr_storage *name);
bool task_holds(const struct task *task, const struct holding *holding);
/* After a trap: whatever is under the call's descriptor now carries its socket's life on. */
void task_follow_switch(const struct task *task);
