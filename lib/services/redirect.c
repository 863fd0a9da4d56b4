/*
 * Redirects to a UNIX socket. The program can be given that very socket only if its profile traps
 * TCP's options, which a UNIX socket refuses. Trapping them slows every connection, so by default
 * the program gets one end of a TCP connection inside the container, and we relay the other.
 */
#include "services/redirect.h"

#include <string.h>
#include <sys/un.h>

#include "model/config.h"
#include "model/container.h"
#include "network/network.h"
#include "policy/rewrite.h"
#include "ports/relay.h"
#include "sys/fd.h"
#include "sys/loop.h"
#include "sys/sock.h"

enum { PAIRING_US = 10 * G_USEC_PER_SEC };

/* That connection, until we have accepted it. On a busy machine even loopback takes a while. */
struct pairing {
	struct b4ns_container *container;
	int listener, server;
	struct address caller;
	struct watch *watch;
	struct timer *timer;
};

struct pairings {
	GHashTable *all; /* a set */
};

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

static void pairing_free(void *data)
{
	struct pairing *pairing = data;

	watch_free(pairing->watch);
	timer_cancel(&pairing->timer);
	fd_clear(&pairing->listener);
	fd_clear(&pairing->server);
	g_free(pairing);
}

struct pairings *pairings_new(void)
{
	struct pairings *pairings = g_new(struct pairings, 1);

	pairings->all = g_hash_table_new_full(NULL, NULL, pairing_free, NULL);
	return pairings;
}

void pairings_free(struct pairings *pairings)
{
	g_hash_table_unref(pairings->all);
	g_free(pairings);
}

static void end_pairing(void *data)
{
	struct pairing *pairing = data;

	g_hash_table_remove(pairing->container->pairings->all, pairing);
}

static void take_caller(void *data, G_GNUC_UNUSED uint32_t events)
{
	struct pairing *pairing = data;
	auto_fd client = accept4(pairing->listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
	struct address caller;

	if (client < 0 && errno == EAGAIN)
		return;
	/* Someone else in the container may have been quicker. */
	if (sock_get_peer(client, &caller) && address_equal(&caller, &pairing->caller))
		relay_start(pairing->container, &client, &pairing->server);
	end_pairing(pairing);
}

/* Returns the program's end. */
static int begin_pairing(struct pairing *pairing, const struct label *label, int family)
{
	struct b4ns_container *container = pairing->container;
	auto_fd fd = network_make_labelled(container->network, label, family, IPPROTO_TCP);
	struct address place = { ip_loopback(AF_INET) };

	pairing->listener = network_make_socket(container->network, AF_INET, IPPROTO_TCP);
	if (family == AF_INET6)
		sock_set_int(fd, IPPROTO_IPV6, IPV6_V6ONLY, 0);
	if (sock_bind(pairing->listener, AF_INET, &place) < 0 || listen(pairing->listener, 1) < 0 ||
	    !sock_get_local(pairing->listener, &place) ||
	    sock_connect(fd, family, &place) != -EINPROGRESS ||
	    !sock_get_local(fd, &pairing->caller))
		return -ENOBUFS;
	pairing->watch = watch_new(container->loop, WATCH_EVENTS, pairing->listener, EPOLLIN,
				   take_caller, pairing);
	timer_start(container->loop, &pairing->timer, g_get_monotonic_time() + PAIRING_US,
		    end_pairing, pairing);
	return pairing->watch ? fd_steal(&fd) : -ENOBUFS;
}

static int relay_to(struct b4ns_container *container, const struct label *label, int family,
		    int *server)
{
	struct pairing *pairing;
	int fd;

	if (relays_count(container->relays) + g_hash_table_size(container->pairings->all) >=
	    MAX_RELAYS)
		return -ENOBUFS;
	pairing = g_new(struct pairing, 1);
	*pairing = (struct pairing){ container, .server = fd_steal(server) };
	g_hash_table_add(container->pairings->all, pairing);
	fd = begin_pairing(pairing, label, family);
	if (fd < 0)
		end_pairing(pairing);
	else
		take_caller(pairing, 0);
	return fd;
}

void redirect_follow(struct b4ns_verdict *verdict, const struct label *label, int family)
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
	/* SELinux would not let a socket with the program's label connect to the user's server. */
	supplied = config_choice(container->config, CHOICE_TCP_TRAPS) && !*label->text ?
			   fd_steal(&server) :
			   relay_to(container, label, family, &server);
	if (supplied < 0)
		b4ns_verdict_refuse(verdict, -supplied);
	else
		b4ns_verdict_supply(verdict, supplied);
	verdict->harmless = true;
}
