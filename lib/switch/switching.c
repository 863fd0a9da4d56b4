/* What switching keeps between calls. */
#include "switch/switching.h"

#include <sys/epoll.h>

#include "sys/fd.h"

struct switching *switching_new(void)
{
	struct switching made = { epoll_create1(EPOLL_CLOEXEC) };

	return made.survivors < 0 ? NULL : g_memdup2(&made, sizeof(made));
}

void switching_free(struct switching *switching)
{
	fd_clear(&switching->survivors);
	g_free(switching);
}
