/* Doing something inside a network namespace that belongs to one of our user namespaces. */
#include "sys/namespace.h"

#include <glib.h>
#include <linux/nsfs.h>
#include <sched.h>
#include <string.h>
#include <sys/ioctl.h>

#include "sys/fd.h"

struct visit {
	int namespace;
	helper_fn work;
	_Alignas(max_align_t) char data[];
};

static int run_inside(void *data)
{
	struct visit *visit = data;
	auto_fd owner = ioctl(visit->namespace, NS_GET_USERNS);

	/* This fails if we are in that user namespace already, and then the next call decides. */
	setns(owner, CLONE_NEWUSER);
	if (setns(visit->namespace, CLONE_NEWNET) < 0)
		return -errno;
	return visit->work(visit->data);
}

int namespace_run(int namespace, helper_fn work, void *data, size_t size)
{
	g_autofree struct visit *visit = g_malloc(sizeof(*visit) + size);
	int result;

	*visit = (struct visit){ namespace, work };
	memcpy(visit->data, data, size);
	result = helper_run(CLONE_FILES, run_inside, visit, sizeof(*visit) + size);
	memcpy(data, visit->data, size);
	return result;
}
