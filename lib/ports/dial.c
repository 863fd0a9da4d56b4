/* Connects a socket of ours to a listener of the program's. */
#include "ports/dial.h"

#include "network/routes.h"

bool publish_reach(const struct listener *listener, int family, struct address *target)
{
	*target = listener->host.address;
	if (ip_is_any(&target->ip))
		target->ip = ip_loopback(family);
	return binding_takes_family(&listener->host, family);
}

/*
 * A server whose accept is not trapped sees this very address. Servers trust localhost: a caller
 * that did not come by loopback must not seem to, and gets the host's address where there is one.
 */
int publish_bind_source(struct b4ns_container *container, int fd, int family,
			const struct address *target, bool from_loopback)
{
	int target_family = ip_family(&target->ip);
	struct in6_addr source = ip_loopback(target_family);

	if (from_loopback && ip_is_loopback(&target->ip))
		return 0;
	if (!from_loopback) {
		struct route route = routes_default(container->context->routes, target_family);

		if (route.kind && ip_is_routable(&route.source))
			source = route.source;
		else if (target_family == AF_INET)
			source.s6_addr[15] = 2;
	}
	return sock_bind_ip(fd, family, &source);
}
