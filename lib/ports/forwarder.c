/*
 * The slow ways to a listener. There are three kinds of forwarder.
 *
 * An inner listener is the program's own socket, left listening in the container for callers whose
 * connect we do not switch. A host listener is on a published port that no switched listener has,
 * and leads into the container through its firewall.
 *
 * A diverter is for callers that must not reach a switched listener directly, since we cannot take
 * that listener back. It joins the listener's SO_REUSEPORT group, and steers them to itself.
 */
#include "ports/forwarder.h"

#include <fcntl.h>

#include "datagrams/flows.h"
#include "datagrams/sources.h"
#include "model/port.h"
#include "network/network.h"
#include "ports/clients.h"
#include "ports/dial.h"
#include "ports/relay.h"
#include "ports/steer.h"
#include "sockets/callers.h"
#include "sys/fd.h"
#include "sys/loop.h"

enum { FULL_REST_US = 100 * 1000, REJOIN_AFTER_US = 100 * 1000 };

/* What is needed to pass a caller on. It is copied, as catching up may free its forwarder. */
struct way {
	bool is_inner;
	enum diversion diversion;
};

struct forwarder {
	struct listener *listener;
	int fd;
	struct way way;
	struct binding host;
	struct watch *watch; /* for TCP */
	struct flows *flows; /* for UDP */
	unsigned int index;  /* a diverter's, in its group */
	struct members members;
	struct timer *rejoin;
};

static bool leads_to_host(struct way way)
{
	return way.is_inner || way.diversion == DIVERT_MISTAKEN;
}

/* The caller has its name in the container. */
static int dial(const struct listener *listener, struct way way, const struct address *dialled,
		const struct address *caller)
{
	int family = ip_family(&dialled->ip);
	struct address arrival = listener->inside.address;

	if (way.diversion == DIVERT_REFUSED)
		return -ECONNREFUSED;
	if (!leads_to_host(way))
		return dial_in_container(listener, family);
	if (way.is_inner)
		return dial_on_host(listener, dialled, caller);
	if (ip_is_any(&arrival.ip))
		arrival.ip = network_own_address(listener->container->network, family);
	return dial_on_host(listener, &arrival, caller);
}

static int dial_for_flow(void *data, const struct address *dialled, const struct address *caller)
{
	const struct forwarder *forwarder = data;
	struct address name = *caller;

	if (!forwarder->way.is_inner)
		name.ip = publish_name_client(forwarder->listener->container, &name.ip);
	return dial(forwarder->listener, forwarder->way, dialled, &name);
}

/* This may free the listener. If it has gone, another on the same address will do. */
static const struct listener *catch_up(const struct listener *listener, struct way way)
{
	struct binding inside = listener->inside;
	uint64_t cookie = listener->cookie;
	const GPtrArray *group =
		listener->container->listeners->refresh(listener->container, inside.address.port);
	const struct listener *found = NULL;

	for (guint i = 0; group && i < group->len; i++) {
		const struct listener *other = group->pdata[i];

		if (other->listening && binding_equal(&other->inside, &inside) &&
		    (other->switched || !leads_to_host(way)) && (!found || other->cookie == cookie))
			found = other;
	}
	return found;
}

/* Returns false for a caller that has no name, or that we have sent here ourselves. */
static bool name_caller(struct b4ns_container *container, struct way way, int client,
			struct address *caller)
{
	struct caller ours;

	if (!sock_get_peer(client, caller))
		return false;
	if (way.is_inner) {
		clients_find(container->relays->clients, client, caller);
		return true;
	}
	/* It was meant for a socket that is not listening. To relay it would start a loop. */
	if (way.diversion && callers_find(container->context->callers, client, caller, &ours))
		return false;
	caller->ip = publish_name_client(container, &caller->ip);
	return true;
}

static void on_caller(void *data, G_GNUC_UNUSED uint32_t events)
{
	struct forwarder *forwarder = data;
	struct b4ns_container *container = forwarder->listener->container;
	struct way way = forwarder->way;
	bool full = relays_are_full(container->relays);
	auto_fd client =
		full ? -1 : accept4(forwarder->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
	auto_fd server = -1;
	const struct listener *listener;
	struct address dialled, caller;

	/* Callers wait in the backlog until there is room. */
	if (client < 0) {
		if (full || (errno != EAGAIN && errno != ECONNABORTED))
			watch_rest(forwarder->watch, FULL_REST_US);
		return;
	}
	listener = catch_up(forwarder->listener, way);
	if (listener && sock_get_local(client, &dialled) &&
	    name_caller(container, way, client, &caller)) {
		if (!way.is_inner && !way.diversion &&
		    container->listeners->offer(listener, &client, &dialled, &caller))
			return;
		server = dial(listener, way, &dialled, &caller);
	}
	if (!way.is_inner && network_get_tap_rate(container->network))
		sock_set_int(client, SOL_SOCKET, SO_MAX_PACING_RATE,
			     (int)MIN(network_get_tap_rate(container->network), G_MAXINT));
	if (server < 0)
		sock_disconnect(client);
	else
		relay_start_named(container, &client, &server, leads_to_host(way) ? NULL : &caller);
}

static int start_listening(struct forwarder *forwarder)
{
	struct b4ns_container *container = forwarder->listener->container;

	if (forwarder->listener->inside.udp) {
		if (!forwarder->flows)
			forwarder->flows = flows_new(container, &container->relays->datagrams,
						     forwarder->fd, dial_for_flow, forwarder);
		return forwarder->flows ? 0 : -errno;
	}
	if (listen(forwarder->fd, SOMAXCONN) < 0)
		return -errno;
	if (!forwarder->watch)
		forwarder->watch = watch_new(container->loop, WATCH_EVENTS, forwarder->fd, EPOLLIN,
					     on_caller, forwarder);
	return forwarder->watch ? 0 : -errno;
}

static struct forwarder *check_opened(struct forwarder *forwarder, int result)
{
	const struct listener *listener = forwarder->listener;

	if (result == 0)
		return forwarder;
	container_log(listener->container, B4NS_LOG_WARNING, "cannot relay to %s from %s: %s",
		      address_format(&listener->inside.address).text,
		      forwarder->way.is_inner ? "inside" :
						address_format(&forwarder->host.address).text,
		      g_strerror(-result));
	forwarder_free(forwarder);
	return NULL;
}

struct forwarder *forwarder_new_inner(struct listener *listener, int *fd)
{
	struct forwarder *inner = g_new(struct forwarder, 1);

	*inner = (struct forwarder){ listener, fd_steal(fd), .way.is_inner = true };
	fcntl(inner->fd, F_SETFL, O_NONBLOCK);
	return check_opened(inner, start_listening(inner));
}

static struct forwarder *open_on_host(struct listener *listener, int family,
				      const struct binding *host)
{
	struct forwarder *forwarder = g_new(struct forwarder, 1);
	int result;

	*forwarder = (struct forwarder){ listener, sock_make(family, binding_protocol(host)),
					 .host = *host };
	result = forwarder->fd < 0 ? forwarder->fd : port_join(forwarder->fd, family, host);
	return check_opened(forwarder, result < 0 ? result : start_listening(forwarder));
}

struct forwarder *forwarder_new_host(struct listener *listener, const struct binding *host)
{
	return open_on_host(listener,
			    listener->family == AF_INET6 ? AF_INET6 : ip_family(&host->address.ip),
			    host);
}

void forwarder_free(struct forwarder *forwarder)
{
	if (forwarder->way.diversion)
		sock_set_int(forwarder->fd, SOL_SOCKET, SO_DETACH_REUSEPORT_BPF, 0);
	/* A helper of another container may have a copy for an instant. */
	shutdown(forwarder->fd, SHUT_RDWR);
	g_clear_pointer(&forwarder->flows, flows_free);
	timer_cancel(&forwarder->rejoin);
	watch_free(forwarder->watch);
	fd_clear(&forwarder->fd);
	g_free(forwarder);
}

bool forwarder_is_on(const struct forwarder *forwarder, const struct binding *host)
{
	return binding_equal(&forwarder->host, host);
}

static int steer(const struct forwarder *diverter, unsigned int theirs)
{
	const struct listener *listener = diverter->listener;
	const struct sources *sources = listener->container->listeners->sources;
	struct steering steering = { diverter->index, theirs,
				     diverter->way.diversion != DIVERT_MISTAKEN ||
					     (listener->inside.udp && !sources) };

	if (listener->inside.udp && !steering.takes_all)
		steering.sources = sources_get_rules(sources);
	return steer_attach(diverter->fd, &steering);
}

static void join_group(struct listener *listener, struct members members)
{
	/* The group keeps its program meanwhile, or the kernel would deal out callers by chance. */
	if (listener->diverter)
		listener->diverter->way.diversion = DIVERT_NONE;
	g_clear_pointer(&listener->diverter, forwarder_free);
	listener->diverter = open_on_host(listener, listener->family, &listener->host);
	if (listener->diverter)
		listener->diverter->index = members.present;
	if (listener->diverter && listener->inside.udp)
		steer_drop_exempt(listener->diverter->fd);
}

/* A close is reported just before the socket leaves its group, which may have moved us again. */
static void rejoin(void *data)
{
	struct forwarder diverter = *(struct forwarder *)data;

	join_group(diverter.listener, diverter.members);
	forwarder_divert(diverter.listener, diverter.way.diversion, diverter.members);
}

/*
 * The kernel adds a socket at the end of its group, and fills a gap with the last one. So the
 * diverter keeps its index unless the group shrinks below that. Then it must join anew, if it is
 * not alone.
 */
void forwarder_divert(struct listener *listener, enum diversion diversion, struct members members)
{
	struct b4ns_container *container = listener->container;
	struct forwarder *diverter = listener->diverter;
	bool has_moved = diverter && diverter->index > members.present && members.present;

	if (!diversion)
		g_clear_pointer(&listener->diverter, forwarder_free);
	else if (!diverter || has_moved)
		join_group(listener, members);
	diverter = listener->diverter;
	if (!diverter)
		return;
	if (diversion != diverter->way.diversion && diverter->flows)
		flows_forget(diverter->flows);
	if (diversion != diverter->way.diversion && diversion == DIVERT_FILTERED)
		container_log(container, B4NS_LOG_INFO, "port %u is relayed for now: %s",
			      listener->host.address.port,
			      b4ns_reason_describe(network_why_filtered(container->network)));
	if (has_moved)
		timer_start(container->loop, &diverter->rejoin,
			    g_get_monotonic_time() + REJOIN_AFTER_US, rejoin, diverter);
	diverter->way.diversion = diversion;
	diverter->members = members;
	diverter->index = MIN(diverter->index, members.present);
	listener->diverter = check_opened(diverter, steer(diverter, members.expected));
}

void forwarder_pass_diverter(struct listener *from, struct listener *to)
{
	to->diverter = g_steal_pointer(&from->diverter);
	to->diverter->listener = to;
}

void forwarder_shut(struct forwarder *inner)
{
	g_clear_pointer(&inner->watch, watch_free);
	shutdown(inner->fd, SHUT_RDWR);
}

int forwarder_reopen(struct forwarder *inner)
{
	return start_listening(inner);
}

void forwarder_queue_again(const struct listener *listener, int *client,
			   const struct address *dialled, const struct address *caller)
{
	auto_fd server = -1;

	if (!relays_are_full(listener->container->relays))
		server = listener->switched ? dial_on_host(listener, dialled, caller) :
					      dial_in_container(listener, ip_family(&dialled->ip));
	if (server < 0)
		sock_disconnect(*client);
	else
		relay_start_named(listener->container, client, &server,
				  listener->switched ? NULL : caller);
}
