/* Doing something inside a network namespace that belongs to one of our user namespaces. */
#include "network/enter.h"

#include <glib.h>
#include <linux/nsfs.h>
#include <sched.h>
#include <string.h>
#include <sys/ioctl.h>

#include "fd.h"

struct errand {
	int namespace;
	helper_fn work;
	_Alignas(max_align_t) char data[];
};

static int run_inside(void *data)
{
	struct errand *errand = data;
	auto_fd owner = ioctl(errand->namespace, NS_GET_USERNS);

	/* This fails if we are in that user namespace already, and then the next call decides. */
	setns(owner, CLONE_NEWUSER);
	if (setns(errand->namespace, CLONE_NEWNET) < 0)
		return -errno;
	return errand->work(errand->data);
}

int enter_and_run(int namespace, helper_fn work, void *data, size_t size)
{
	g_autofree struct errand *errand = g_malloc(sizeof(*errand) + size);
	int result;

	*errand = (struct errand){ namespace, work };
	memcpy(errand->data, data, size);
	result = helper_run(CLONE_FILES, run_inside, errand, sizeof(*errand) + size);
	memcpy(data, errand->data, size);
	return result;
}
