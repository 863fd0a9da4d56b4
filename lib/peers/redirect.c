/*
 * Redirects to a UNIX socket. The program can be given that very socket only if its profile traps
 * TCP's options, which a UNIX socket refuses. Trapping them slows every connection, so by default
 * the program gets one end of a TCP connection inside the container, and we relay the other.
 */
#include "peers/redirect.h"

#include <string.h>
#include <sys/un.h>

#include "config.h"
#include "container.h"
#include "fd.h"
#include "network/network.h"
#include "peers/relay.h"
#include "policy/rewrite.h"
#include "switch/sock.h"

static int dial(const char *path)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	size_t length = g_strlcpy(address.sun_path, path, sizeof(address.sun_path));
	auto_fd fd = sock_make(AF_UNIX, 0);

	if (*path == '@')
		address.sun_path[0] = '\0';
	if (fd < 0 || connect(fd, (struct sockaddr *)&address,
			      (socklen_t)(offsetof(struct sockaddr_un, sun_path) + length)) < 0)
		return -errno;
	return fd_steal(&fd);
}

static int make_pair(struct network *network, int family, int fds[2])
{
	struct address ends[2] = { { ip_loopback(AF_INET) }, { ip_loopback(AF_INET) } };
	auto_fd listener = network_make_socket(network, AF_INET, IPPROTO_TCP);
	struct address caller;

	fds[0] = network_make_socket(network, family, IPPROTO_TCP);
	if (family == AF_INET6)
		sock_set_int(fds[0], IPPROTO_IPV6, IPV6_V6ONLY, 0);
	if (sock_bind(listener, AF_INET, &ends[1]) < 0 || listen(listener, 1) < 0 ||
	    !sock_get_local(listener, &ends[1]) ||
	    sock_connect(fds[0], family, &ends[1]) != -EINPROGRESS)
		return -ENOBUFS;
	fds[1] = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
	/* Someone else in the container may have been quicker. */
	return sock_get_local(fds[0], &ends[0]) && sock_get_peer(fds[1], &caller) &&
			       address_equal(&caller, &ends[0]) ?
		       0 :
		       -ENOBUFS;
}

static int relay_to(struct b4ns_container *container, int family, int *server)
{
	int fds[2] = { -1, -1 };
	int result = g_hash_table_size(container->relays) < MAX_RELAYS ?
			     make_pair(container->network, family, fds) :
			     -ENOBUFS;

	if (result == 0) {
		relay_start(container, &fds[1], server);
		return fds[0];
	}
	fd_clear(&fds[0]);
	fd_clear(&fds[1]);
	return result;
}

void redirect_follow(struct b4ns_verdict *verdict, int family)
{
	struct b4ns_container *container = verdict->container;
	const char *path = verdict->rewrite->path;
	auto_fd server = dial(path);
	int supplied;

	if (server < 0) {
		container_log(container,
			      container->counters[B4NS_COUNTER_REFUSED] ? B4NS_LOG_DEBUG :
									  B4NS_LOG_WARNING,
			      "cannot redirect to %s: %s", path, g_strerror(-server));
		b4ns_verdict_refuse(verdict, ECONNREFUSED);
		return;
	}
	supplied = config_choice(container->config, CHOICE_TCP_TRAPS) ?
			   fd_steal(&server) :
			   relay_to(container, family, &server);
	if (supplied < 0)
		b4ns_verdict_refuse(verdict, -supplied);
	else
		b4ns_verdict_supply(verdict, supplied);
	verdict->harmless = true;
}
