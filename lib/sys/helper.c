/*
 * Short-lived processes, for what cannot be done in ours: entering a user namespace is one-way.
 * They have no exit signal, so an embedder's SIGCHLD handling and wait() never see them.
 */
#include "sys/helper.h"

#include <glib.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "sys/fd.h"

enum { STACK_SIZE = 512 * 1024 };

/* All of this is in memory that the helper shares with us. */
struct helper {
	size_t size;
	pid_t pid;
	int pidfd;
	helper_fn work;
	int result;
	_Alignas(max_align_t) char data[];
};

static int helper_main(void *data)
{
	struct helper *helper = data;

	/* Root in the container must not be able to trace what is about to join it. */
	if (prctl(PR_SET_DUMPABLE, 0) == 0)
		helper->result = helper->work(helper->data);
	return 0;
}

static void *map(size_t size, int flags)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_ANONYMOUS | flags, -1, 0);

	return memory == MAP_FAILED ? NULL : memory;
}

static int spawn(struct helper *helper, int flags)
{
	char *stack = map(STACK_SIZE, MAP_PRIVATE | MAP_STACK);
	sigset_t all, before;
	int pid;

	if (!stack)
		return -errno;
	/* The embedder's handlers must not run in the copy. */
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	pid = or_errno(clone(helper_main, stack + STACK_SIZE, flags | CLONE_PIDFD, helper,
			     &helper->pidfd));
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	munmap(stack, STACK_SIZE);
	return pid;
}

struct helper *helper_start(int flags, helper_fn work, const void *data, size_t size)
{
	struct helper *helper = map(sizeof(*helper) + size, MAP_SHARED);
	int pid;

	if (!helper)
		return NULL;
	helper->size = sizeof(*helper) + size;
	helper->work = work;
	helper->result = -ECANCELED;
	memcpy(helper->data, data, size);
	pid = spawn(helper, flags);
	if (pid < 0) {
		munmap(helper, helper->size);
		errno = -pid;
		return NULL;
	}
	helper->pid = pid;
	return helper;
}

int helper_get_fd(const struct helper *helper)
{
	return helper->pidfd;
}

pid_t helper_get_pid(const struct helper *helper)
{
	return helper->pid;
}

static int reap(struct helper *helper, void *data, size_t size)
{
	int result;

	while (waitpid(helper->pid, NULL, __WALL) < 0 && errno == EINTR)
		;
	result = helper->result;
	if (data)
		memcpy(data, helper->data, size);
	close(helper->pidfd);
	munmap(helper, helper->size);
	return result;
}

int helper_stop(struct helper *helper)
{
	syscall(SYS_pidfd_send_signal, helper->pidfd, SIGKILL, NULL, 0);
	return reap(helper, NULL, 0);
}

int helper_run(int flags, helper_fn work, void *data, size_t size)
{
	struct helper *helper = helper_start(flags, work, data, size);

	return helper ? reap(helper, data, size) : -errno;
}
