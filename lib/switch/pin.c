/*
 * Where a host socket may send from. The pin is the kernel's guard of the host's loopback: only a
 * process with CAP_NET_RAW on the host can change a socket's interface once it has one.
 */
#include "switch/pin.h"

#include <string.h>

#include "context.h"
#include "fd.h"
#include "network/routes.h"
#include "switch/sock.h"

enum {
	PORT_TRIES = 8,
	SPARE_LIFE_US = 100 * 1000,
};

/*
 * An IPv6 bind with a scope id moves the pin, even when it fails, unless the socket has a port
 * already. Only a port that was asked for by number outlasts a disconnect. We take odd ones, as
 * bind does, since the host's own connects cannot share a bound port and prefer the even.
 */
static int hold_port(int fd)
{
	int result = -EADDRINUSE;

	for (int i = 0; i < PORT_TRIES && result == -EADDRINUSE; i++) {
		struct address any = {
			.port = (uint16_t)g_random_int_range(FIRST_EPHEMERAL, LAST_EPHEMERAL) | 1
		};

		result = sock_bind(fd, AF_INET6, &any);
	}
	return result;
}

int pin_secure(int fd, int family)
{
	return family == AF_INET6 ? hold_port(fd) : 0;
}

int pin_make(struct pin pin)
{
	auto_fd fd = sock_make(pin.family, pin.protocol);
	int result = fd < 0 ? fd : sock_set_int(fd, SOL_SOCKET, SO_BINDTOIFINDEX, pin.ifindex);

	return result < 0 ? result : fd_steal(&fd);
}

static int make_pinned(struct pin pin, uint64_t *cookie)
{
	int fd = pin_make(pin);

	if (fd >= 0)
		*cookie = sock_get_u64(fd, SO_COOKIE);
	return fd;
}

int pin_take(struct spare *spare, struct pin pin, uint64_t *cookie)
{
	bool same = memcmp(&spare->pin, &pin, sizeof(pin)) == 0;
	gint64 now = g_get_monotonic_time();
	auto_fd ready = fd_steal(&spare->fd);

	/* Only a run of like connections is worth getting ahead of. */
	spare->wanted = same && now < spare->expires;
	spare->pin = pin;
	spare->expires = now + SPARE_LIFE_US;
	if (!spare->wanted || ready < 0)
		return make_pinned(pin, cookie);
	*cookie = spare->cookie;
	return fd_steal(&ready);
}

void pin_restock(struct spare *spare)
{
	if (spare->wanted)
		spare->fd = make_pinned(spare->pin, &spare->cookie);
	spare->wanted = false;
}

/*
 * accept is not trapped, so the server sees this very address. Servers trust localhost: a caller
 * that did not come by loopback must not seem to, and gets the host's address where there is one.
 */
int pin_source(struct b4ns_context *context, int fd, int family, const struct address *target,
	       bool from_loopback)
{
	int target_family = ip_family(&target->ip);
	struct in6_addr source = ip_loopback(target_family);

	if (from_loopback && ip_is_loopback(&target->ip))
		return 0;
	if (!from_loopback) {
		struct route route = routes_default(context->routes, target_family);

		if (route.kind && ip_is_routable(&route.source))
			source = route.source;
		else if (target_family == AF_INET)
			source.s6_addr[15] = 2;
	}
	return sock_bind_ip(fd, family, &source);
}
