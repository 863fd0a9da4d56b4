/*
 * Our own listening sockets. There are three kinds of forwarder.
 *
 * The usual one is on a published port of the host. It names and judges each client, and passes it
 * to queue.c, or for UDP to a flow. It is stored, so clients wait in its backlog through a restart.
 *
 * The other two serve a switched listener, which is the program's and is on the host. An inner
 * listener is the program's first socket, left listening in the container for callers whose connect
 * we do not switch. A diverter is for callers that must not reach the switched listener directly,
 * since we cannot take that back. It joins its SO_REUSEPORT group, and steers them to itself.
 */
#include "ports/forwarder.h"

#include <fcntl.h>

#include "datagrams/flows.h"
#include "datagrams/sources.h"
#include "model/config.h"
#include "model/port.h"
#include "network/network.h"
#include "ports/clients.h"
#include "ports/dial.h"
#include "ports/outside.h"
#include "ports/queue.h"
#include "ports/relay.h"
#include "ports/steer.h"
#include "sys/fd.h"
#include "sys/kernel.h"
#include "sys/label.h"
#include "sys/loop.h"
#include "sys/rescue.h"

enum { FULL_REST_US = 10 * 1000, FAILED_REST_US = 100 * 1000, REJOIN_AFTER_US = 100 * 1000 };
enum { BURST_REST_US = 2000, FETCH_AT_ONCE = 32 };

/* What is needed to pass a caller on. It is copied, as catching up may free its forwarder. */
struct way {
	struct b4ns_container *container;
	struct binding inside, host;
	int family;
	bool is_inner;
	enum diversion diversion;
};

struct forwarder {
	struct way way;
	int fd;
	struct watch *watch; /* for TCP */
	struct flows *flows; /* for UDP */
	int mss, defer_seconds;

	/* For a diverter. */
	struct listener *listener;
	unsigned int index; /* in its group */
	struct members members;
	struct timer *rejoin;
};

/* The names that the server is to see for a client that has this address on the host. */
static struct tuple name_client(const struct way *way, const struct address *peer)
{
	struct tuple named = { *peer, way->inside.address, way->inside.udp };

	named.peer.ip = publish_name_client(way->container, &peer->ip);
	if (ip_is_any(&named.local.ip))
		named.local =
			publish_arrival(way->container, named.local.port, ip_family(&peer->ip));
	return named;
}

static bool admit(const struct way *way, const struct tuple *real, struct tuple *named)
{
	*named = name_client(way, &real->peer);
	return way->diversion != DIVERT_REFUSED && publish_admits(way->container, named, real);
}

/* If the listener has gone, another on the same address will do. */
static int dial_switched(const struct way *way, const struct tuple *named)
{
	const GPtrArray *group = listeners_on(way->container, way->inside.address.port);

	for (guint i = 0; group && i < group->len; i++) {
		const struct listener *listener = group->pdata[i];

		if (listener->switched && listener->listening &&
		    binding_equal(&listener->inside, &way->inside))
			return dial_on_host(listener, &named->local, &named->peer);
	}
	return -ECONNREFUSED;
}

static int dial_for_flow(void *data, const struct address *dialled, const struct address *caller)
{
	const struct way *way = data;
	struct tuple real = { *caller, *dialled, true }, named = real;

	if (!way->is_inner && !admit(way, &real, &named))
		return -ECONNREFUSED;
	if (way->is_inner || way->diversion == DIVERT_MISTAKEN)
		return dial_switched(way, &named);
	return dial_in_container(way->container, &named.local, &named.peer, true);
}

static void relay_to_switched(const struct way *way, int *client, const struct tuple *named)
{
	auto_fd server = -1;

	way->container->listeners->refresh(way->container, way->inside.address.port);
	server = dial_switched(way, named);
	if (server < 0)
		sock_disconnect(*client);
	else
		relay_start(way->container, client, &server);
}

/* Such a caller was meant for a socket that is not listening. To relay it would start a loop. */
static bool is_own_relay(const struct way *way, int client)
{
	return way->diversion && steer_is_exempt(client);
}

static void pass_on(const struct way *way, int *client, const struct address *peer, int mode)
{
	struct tuple real = { *peer, way->host.address }, named = real;
	struct arrival arrival;

	if (way->is_inner) {
		sock_get_local(*client, &named.local);
		clients_find(way->container->relays->clients, *client, &named.peer);
		relay_to_switched(way, client, &named);
	} else if (is_own_relay(way, *client) || !admit(way, &real, &named)) {
		sock_disconnect(*client);
	} else if (way->diversion == DIVERT_MISTAKEN) {
		relay_to_switched(way, client, &named);
	} else {
		arrival = (struct arrival){ fd_steal(client),	   named.peer,	  named.local,
					    .family = way->family, .peer = *peer, .mode = mode };
		queue_offer(way->container->queue, &arrival);
	}
}

/* Returns false if there is none, or no room; callers then wait in the backlog. */
static bool take_caller(struct forwarder *forwarder)
{
	struct way way = forwarder->way;
	int flags = way.container->listeners->accept_flags;
	struct raw_address raw;
	struct address peer;
	auto_fd client = -1;

	if (queue_is_full(way.container->queue, way.inside.address.port)) {
		watch_rest(forwarder->watch, FULL_REST_US);
		return false;
	}
	client = rescue_accept(way.container->context->rescue, forwarder->fd, &raw, flags);
	if (client < 0 || !address_from_sockaddr(&raw.any, raw.length, &peer)) {
		if (client != -EAGAIN && client != -ECONNABORTED)
			watch_rest(forwarder->watch, FAILED_REST_US);
		return false;
	}
	pass_on(&way, &client, &peer, flags ? MODE_NONBLOCKING : MODE_BLOCKING);
	return true;
}

/* To be woken for each client costs more than the client does, so a busy server fetches them. */
static void on_caller(void *data, G_GNUC_UNUSED uint32_t events)
{
	struct forwarder *forwarder = data;
	struct way way = forwarder->way;

	if (take_caller(forwarder) && !way.is_inner && !way.diversion &&
	    queue_is_in_burst(way.container->queue, way.inside.address.port))
		watch_rest(forwarder->watch, BURST_REST_US);
}

void forwarders_fetch(struct b4ns_container *container, uint16_t port)
{
	const GPtrArray *all =
		g_hash_table_lookup(container->listeners->forwarders, GUINT_TO_POINTER(port));

	for (guint i = 0; all && i < all->len; i++) {
		struct forwarder *forwarder = all->pdata[i];
		int queued;

		if (!forwarder->watch || !watch_is_resting(forwarder->watch))
			continue;
		queued = sock_count_queued(forwarder->fd, NULL);
		/* An event may be a new rule for these clients, and the loop takes those first. */
		if (queued <= 0 || loop_has_work(container->loop)) {
			watch_end_rest(forwarder->watch);
			continue;
		}
		for (int left = MIN(queued, FETCH_AT_ONCE); left && take_caller(forwarder);)
			left--;
	}
}

void forwarder_resume_client(struct b4ns_container *container, int *client)
{
	const struct listener *listener;
	struct address host, peer, dialled;

	if (!sock_get_local(*client, &host) || !sock_get_peer(*client, &peer))
		return;
	dialled = publish_arrival(container, config_port_behind(container->config, &host),
				  ip_family(&peer.ip));
	listener = listeners_find_taking(container, &dialled, false);
	if (listener && (listener->is_published || listener->switched))
		pass_on(&(struct way){ container, listener->inside, { host } }, client, &peer,
			MODE_UNKNOWN);
}

static int start_listening(struct forwarder *forwarder)
{
	struct b4ns_container *container = forwarder->way.container;

	if (forwarder->way.inside.udp) {
		if (!forwarder->flows)
			forwarder->flows = flows_new(container, &container->relays->datagrams,
						     forwarder->fd, dial_for_flow, &forwarder->way);
		return forwarder->flows ? 0 : -errno;
	}
	if (listen(forwarder->fd, SOMAXCONN) < 0)
		return -errno;
	if (!forwarder->watch)
		forwarder->watch = watch_new(container->loop, WATCH_CLIENTS, forwarder->fd, EPOLLIN,
					     on_caller, forwarder);
	return forwarder->watch ? 0 : -errno;
}

static struct forwarder *check_opened(struct forwarder *forwarder, int result)
{
	const struct way *way = &forwarder->way;

	if (result == 0)
		return forwarder;
	container_log(way->container, B4NS_LOG_WARNING, "cannot forward to %s from %s: %s",
		      address_format(&way->inside.address).text,
		      way->is_inner ? "inside" : address_format(&way->host.address).text,
		      g_strerror(-result));
	forwarder_free(forwarder);
	return NULL;
}

static struct forwarder *forwarder_new(const struct listener *listener, const struct binding *host,
				       int fd)
{
	struct forwarder *forwarder = g_new(struct forwarder, 1);

	*forwarder = (struct forwarder){
		{ listener->container, listener->inside, *host, listener->family }, fd, .mss = -1
	};
	return forwarder;
}

struct forwarder *forwarder_new_inner(struct listener *listener, int *fd)
{
	struct forwarder *inner = forwarder_new(listener, &listener->host, fd_steal(fd));

	inner->way.is_inner = true;
	fcntl(inner->fd, F_SETFL, O_NONBLOCK);
	return check_opened(inner, start_listening(inner));
}

static int bind_on_host(int fd, const struct way *way)
{
	int result = fd < 0 ? fd : port_join(fd, way->family, &way->host);

	if (result < 0)
		fd_clear(&fd);
	return result < 0 ? result : fd;
}

/* An accepted socket has its listener's SELinux label. Without the program's, it is relayed. */
static int make_socket(const struct listener *listener, const struct way *way)
{
	int protocol = binding_protocol(&way->host), fd = -EACCES;

	if (listener->label && !way->host.udp)
		fd = bind_on_host(label_make_socket(listener->label, way->family, protocol), way);
	return fd == -EACCES ? bind_on_host(sock_make(way->family, protocol), way) : fd;
}

static char *name_in_store(const char *kind, const struct way *way)
{
	return g_strdelimit(g_strdup_printf("%s.%s.%d.%d.%s.%s.", kind, way->container->key,
					    way->family, way->host.v6only,
					    address_format(&way->host.address).text,
					    address_format(&way->inside.address).text),
			    ":", '-');
}

/* A UDP socket is not stored, since a copy would stay in its group after we had closed ours. */
static void put_into_store(const struct forwarder *forwarder, const char *kind)
{
	struct store *store = forwarder->way.container->context->store;
	g_autofree char *name = name_in_store(kind, &forwarder->way);

	store_drop(store, forwarder->fd);
	if (!forwarder->way.inside.udp)
		store_put(store, forwarder->fd, "%s%u", name, forwarder->index);
}

/* One that an earlier supervisor has stored keeps the index that it had. */
static struct forwarder *open_on_host(const struct listener *listener, const struct binding *host,
				      const char *kind, unsigned int index)
{
	struct store *store = listener->container->context->store;
	struct forwarder *forwarder = forwarder_new(listener, host, -1);
	g_autofree char *name = name_in_store(kind, &forwarder->way);
	/* A listing takes time, so it is only for the few that can have an index. */
	g_autoptr(GPtrArray) stored = listener->switched ? store_list(store, "%s", name) : NULL;
	unsigned int former = stored && stored->len ?
				      (unsigned int)g_ascii_strtoull(*stored->pdata, NULL, 10) :
				      0;

	forwarder->fd = host->udp ? -1 : store_take(store, "%s%u", name, former);
	forwarder->index = forwarder->fd < 0 ? index : former;
	if (forwarder->fd < 0) {
		forwarder->fd = make_socket(listener, &forwarder->way);
		if (forwarder->fd >= 0)
			put_into_store(forwarder, kind);
	}
	return check_opened(forwarder,
			    forwarder->fd < 0 ? forwarder->fd : start_listening(forwarder));
}

struct forwarder *forwarder_new_host(const struct listener *listener, const struct binding *host)
{
	return open_on_host(listener, host, "forwarder", 0);
}

void forwarder_free(struct forwarder *forwarder)
{
	struct b4ns_context *context = forwarder->way.container->context;

	if (!context->is_leaving || forwarder->flows || forwarder->way.is_inner) {
		if (forwarder->way.diversion)
			sock_set_int(forwarder->fd, SOL_SOCKET, SO_DETACH_REUSEPORT_BPF, 0);
		/* The store has a copy, and a helper may have one for an instant. */
		shutdown(forwarder->fd, SHUT_RDWR);
	}
	g_clear_pointer(&forwarder->flows, flows_free);
	timer_cancel(&forwarder->rejoin);
	watch_free(forwarder->watch);
	store_close(context->store, &forwarder->fd);
	g_free(forwarder);
}

bool forwarder_leads_to(const struct forwarder *forwarder, const struct binding *host,
			const struct listener *listener)
{
	return forwarder->way.family == listener->family &&
	       binding_equal(&forwarder->way.host, host) &&
	       binding_equal(&forwarder->way.inside, &listener->inside);
}

int forwarder_find_mss(struct b4ns_container *container, const struct binding *host)
{
	int lowest = 0;

	for (int i = 0; i < 2 && !host->udp; i++) {
		int family = i ? AF_INET6 : AF_INET;
		struct in6_addr any = ip_any(family);
		int mss = binding_takes_family(host, family) ?
				  network_get_mss(container->network, &any) :
				  0;

		lowest = mss && (!lowest || mss < lowest) ? mss : lowest;
	}
	return lowest;
}

static bool is_still_admitted(void *data, const struct address *caller)
{
	const struct way *way = data;
	struct tuple named = name_client(way, caller);

	return network_carries(way->container->network, &named, false);
}

static void judge_flows_again(const struct forwarder *forwarder)
{
	if (forwarder->flows && network_is_filtered(forwarder->way.container->network))
		flows_keep_if(forwarder->flows, is_still_admitted);
}

void forwarder_update(struct forwarder *forwarder, const struct listener *listener)
{
	int mss = forwarder_find_mss(listener->container, &forwarder->way.host);

	if (mss != forwarder->mss)
		sock_set_int(forwarder->fd, IPPROTO_TCP, TCP_MAXSEG, mss);
	if (listener->defer_seconds != forwarder->defer_seconds)
		sock_set_int(forwarder->fd, IPPROTO_TCP, TCP_DEFER_ACCEPT, listener->defer_seconds);
	forwarder->mss = mss;
	forwarder->defer_seconds = listener->defer_seconds;
	judge_flows_again(forwarder);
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
	listener->diverter = open_on_host(listener, &listener->host, "diverter", members.present);
	if (!listener->diverter)
		return;
	listener->diverter->listener = listener;
	steer_recognize_exempt(listener->diverter->fd, listener->inside.udp);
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
		flows_keep_if(diverter->flows, NULL);
	if (diversion != diverter->way.diversion && diversion == DIVERT_FILTERED)
		container_log(container, B4NS_LOG_INFO, "port %u is relayed for now: %s",
			      listener->host.address.port,
			      b4ns_reason_describe(network_why_filtered(container->network)));
	if (has_moved)
		timer_start(container->loop, &diverter->rejoin,
			    g_get_monotonic_time() + REJOIN_AFTER_US, rejoin, diverter);
	diverter->way.diversion = diversion;
	diverter->members = members;
	judge_flows_again(diverter);
	if (diverter->index > members.present) {
		diverter->index = members.present;
		put_into_store(diverter, "diverter");
	}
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
