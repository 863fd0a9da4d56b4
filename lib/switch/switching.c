/* What switching keeps between calls, and new host sockets. */
#include "switch/switching.h"

#include <sys/epoll.h>

#include "sys/fd.h"
#include "sys/sock.h"

enum { SPARE_LIFE_US = 100 * 1000 };

struct switching *switching_new(void)
{
	struct switching made = { epoll_create1(EPOLL_CLOEXEC), .spare.fd = -1, .rescued = -1 };

	return made.survivors < 0 ? NULL : g_memdup2(&made, sizeof(made));
}

void switching_free(struct switching *switching)
{
	fd_clear(&switching->survivors);
	fd_clear(&switching->spare.fd);
	fd_clear(&switching->rescued);
	g_free(switching);
}

static int make(int family, int protocol, uint64_t *cookie)
{
	int fd = sock_make(family, protocol);

	if (fd >= 0)
		*cookie = sock_get_u64(fd, SO_COOKIE);
	return fd;
}

int switching_take_socket(struct switching *switching, int family, int protocol, uint64_t *cookie)
{
	struct spare *spare = &switching->spare;
	gint64 now = g_get_monotonic_time();
	auto_fd ready = fd_steal(&spare->fd);

	/* Only a run of like connections is worth getting ahead of. */
	spare->wanted =
		spare->family == family && spare->protocol == protocol && now < spare->expires;
	spare->family = family;
	spare->protocol = protocol;
	spare->expires = now + SPARE_LIFE_US;
	if (!spare->wanted || ready < 0)
		return make(family, protocol, cookie);
	*cookie = spare->cookie;
	return fd_steal(&ready);
}

void switching_make_spare(struct switching *switching)
{
	struct spare *spare = &switching->spare;

	if (spare->wanted)
		spare->fd = make(spare->family, spare->protocol, &spare->cookie);
	spare->wanted = false;
}
