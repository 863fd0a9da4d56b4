/*
 * A container's network namespace: which one it is, its uplink, and sockets made inside it.
 *
 * At the hand-over the process is the runtime's and not dumpable, so its ns/net is closed to us.
 * Its net/dev is open to all, and has an inode that is the namespace's own. We note that, and open
 * the namespace later, through the first trapped thread that has the same one.
 */
#include "network/network.h"

#include <fcntl.h>
#include <linux/nsfs.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "config.h"
#include "container.h"
#include "context.h"
#include "fd.h"
#include "network/diag.h"
#include "network/engine.h"
#include "network/enter.h"
#include "network/firewall.h"
#include "network/netlink.h"
#include "network/pasta.h"
#include "network/routes.h"
#include "network/standalone.h"
#include "notify/procfs.h"
#include "peers/listener.h"
#include "store/store.h"
#include "switch/sock.h"

enum {
	SPARES = 8,	      /* sockets made by one helper */
	SETTLE_US = 5 * 1000, /* a burst of changes is looked at once */
};

struct spares {
	int family, protocol;
	int count;
	int fds[SPARES];
};

struct network {
	struct b4ns_container *container;
	int anchor; /* net/dev, held open so that its inode cannot pass to another namespace */
	ino_t inode;
	bool is_host;
	int namespace;
	uint64_t cookie;
	struct routes *routes;
	struct firewall *firewall;
	int diag;
	struct engine *engine;
	int engine_link; /* the uplink that it was sought for */
	bool selective, filtered;
	struct timer *stale; /* runs from a change until we have caught up */
	bool complained, tried_alone;
	bool knows_gateway, gateway_is_real;
	struct spares spares[2][2]; /* by IPv6, by UDP */
};

/* What a helper is to open in the namespace. */
struct errand {
	bool wants_routes;
	int queries, events, diag;
	struct firewall_fds firewall;
};

struct network *network_new(struct b4ns_container *container)
{
	struct network *network = g_new0(struct network, 1);

	network->container = container;
	network->anchor = network->namespace = network->diag = -1;
	return network;
}

static void drop_spares(struct spares *spares)
{
	while (spares->count)
		close(spares->fds[--spares->count]);
}

void network_free(struct network *network)
{
	timer_cancel(&network->stale);
	g_clear_pointer(&network->routes, routes_free);
	g_clear_pointer(&network->firewall, firewall_free);
	g_clear_pointer(&network->engine, engine_release);
	for (size_t i = 0; i < 4; i++)
		drop_spares(&network->spares[i / 2][i % 2]);
	fd_clear(&network->diag);
	fd_clear(&network->namespace);
	store_close(network->container->context->store, &network->anchor);
	g_free(network);
}

static void read_anchor(struct network *network)
{
	struct stat status;

	if (fstat(network->anchor, &status) == 0)
		network->inode = status.st_ino;
	network->is_host = network_has_process(network, getpid());
}

int network_identify(struct network *network, pid_t pid)
{
	struct b4ns_container *container = network->container;
	int anchor = procfs_open(pid, O_RDONLY, "net/dev");

	if (anchor < 0)
		return anchor == -ENOENT ? -ESRCH : anchor;
	network->anchor = anchor;
	store_put(container->context->store, anchor, "net.%s", container->key);
	read_anchor(network);
	return 0;
}

void network_resume(struct network *network)
{
	struct b4ns_container *container = network->container;

	network->anchor = store_take(container->context->store, "net.%s", container->key);
	read_anchor(network);
	network_open_through_any(network);
}

bool network_has_process(const struct network *network, pid_t pid)
{
	return network->inode && procfs_network_of(pid) == network->inode;
}

struct visitor {
	const struct network *network;
	process_fn visit;
	void *data;
};

static bool visit_if_inside(pid_t pid, void *data)
{
	const struct visitor *visitor = data;

	return !network_has_process(visitor->network, pid) || visitor->visit(pid, visitor->data);
}

int network_foreach_process(const struct network *network, process_fn visit, void *data)
{
	return procfs_foreach_process(visit_if_inside, &(struct visitor){ network, visit, data });
}

static int open_inside(void *data)
{
	struct errand *errand = data;

	if (errand->wants_routes) {
		errand->queries = netlink_open(NETLINK_ROUTE, 0);
		errand->events = netlink_open(NETLINK_ROUTE, ROUTE_EVENTS);
		errand->diag = netlink_open(NETLINK_SOCK_DIAG, 0);
	}
	firewall_open(&errand->firewall);
	return 0;
}

static int make_spares(void *data)
{
	struct spares *spares = data;

	for (; spares->count < SPARES; spares->count++) {
		spares->fds[spares->count] = sock_make(spares->family, spares->protocol);
		if (spares->fds[spares->count] < 0)
			return spares->count ? 0 : spares->fds[0];
	}
	return 0;
}

static bool find_filtered(struct network *network)
{
	return network->selective || !network->firewall || firewall_has_rules(network->firewall);
}

static void set_filtered(struct network *network, bool filtered)
{
	if (filtered != network->filtered)
		container_log(network->container, B4NS_LOG_DEBUG, "has %s rules of its own",
			      filtered ? "got" : "no more");
	network->filtered = filtered;
	listeners_reconcile(network->container);
}

static void catch_up(void *data)
{
	struct network *network = data;

	timer_cancel(&network->stale);
	routes_learn_uplink(network->routes, &network->container->state->uplink);
	network->selective = routes_are_selective(network->routes);
	set_filtered(network, find_filtered(network));
}

static void note_change(void *data)
{
	struct network *network = data;

	if (!network->stale)
		timer_start(network->container->context->loop, &network->stale,
			    g_get_monotonic_time() + SETTLE_US, catch_up, network);
}

static int open_watchers(struct network *network, int namespace)
{
	struct loop *loop = network->container->context->loop;
	struct errand errand = { !network->routes, -1, -1, -1 };
	int result = enter_and_run(namespace, open_inside, &errand, sizeof(errand));
	auto_fd queries = errand.queries;
	auto_fd events = errand.events;
	auto_fd diag = errand.diag;

	if (result < 0)
		return result;
	g_clear_pointer(&network->firewall, firewall_free);
	network->firewall = firewall_new(loop, &errand.firewall, note_change, network);
	firewall_look(network->firewall, true);
	if (network->routes)
		return 0;
	if (queries < 0 || events < 0)
		return MIN(queries, events);
	network->cookie = sock_get_u64(queries, SO_NETNS_COOKIE);
	network->routes = routes_new(loop, &queries, &events, note_change, network);
	if (!network->routes)
		return -errno;
	network->diag = fd_steal(&diag);
	return 0;
}

/* Returns whether it is worth trying another process. */
static bool open_through(pid_t tid, void *data)
{
	struct network *network = data;
	auto_fd namespace = procfs_open(tid, O_RDONLY, "ns/net");
	int result;

	/* In this order: a thread can leave the container's namespace, but not come back. */
	if (namespace < 0 || !network_has_process(network, tid))
		return true;
	result = open_watchers(network, namespace);
	if (result == 0) {
		network->namespace = fd_steal(&namespace);
		catch_up(network);
		return false;
	}
	network->cookie = 0;
	g_clear_pointer(&network->firewall, firewall_free);
	if (!network->complained)
		container_log(network->container, B4NS_LOG_WARNING,
			      "cannot enter its network namespace, so nothing is switched: %s",
			      g_strerror(-result));
	network->complained = true;
	return false;
}

void network_prepare(struct network *network, pid_t tid)
{
	if (network->anchor < 0)
		network_identify(network, tid);
	if (!network->routes && !network->is_host)
		open_through(tid, network);
	else if (network->stale)
		catch_up(network);
}

void network_open_through_any(struct network *network)
{
	if (!network->routes && !network->is_host)
		network_foreach_process(network, open_through, network);
	else if (network->stale)
		catch_up(network);
}

/* Not before the program's first call that needs it, by when an engine has made any real one. */
void network_stand_alone(struct network *network)
{
	struct b4ns_container *container = network->container;
	struct state *state = container->state;
	int link;

	if (state->uplink.ifindex || network->tried_alone || !network->routes ||
	    !config_choice(container->config, CHOICE_STANDALONE) ||
	    !config_choice(container->config, CHOICE_SWITCHING))
		return;
	network->tried_alone = true;
	if (routes_have_way_out(network->routes))
		return;
	link = standalone_make_uplink(network->routes,
				      routes_default(container->context->routes, AF_INET6).kind);
	if (link < 0) {
		container_log(container, B4NS_LOG_ERROR,
			      "stays offline: cannot make a veth in it: %s", g_strerror(-link));
		return;
	}
	state->uplink = (struct uplink){ link, .is_tap = true };
	state->standalone = true;
	catch_up(network);
}

uint64_t network_get_cookie(const struct network *network)
{
	return network->cookie;
}

int network_open_owner(const struct network *network)
{
	return or_errno(ioctl(network->namespace, NS_GET_USERNS));
}

bool network_is_host(const struct network *network)
{
	return network->is_host;
}

struct route network_route(struct network *network, const struct in6_addr *ip)
{
	return network->routes ? routes_lookup(network->routes, ip) : (struct route){ 0 };
}

struct engine *network_get_engine(struct network *network)
{
	const struct uplink *uplink = &network->container->state->uplink;

	if (network->engine_link != uplink->ifindex) {
		network->engine_link = uplink->ifindex;
		g_clear_pointer(&network->engine, engine_release);
		if (uplink->ifindex && !uplink->is_tap)
			network->engine =
				engine_find(network->container->context, network->routes,
					    routes_peer_id(network->routes, uplink->ifindex));
	}
	return network->engine;
}

bool network_has_connection(const struct network *network, const struct address *local,
			    const struct address *peer)
{
	return diag_find(network->diag, local, peer, 0) != 0;
}

/* Legacy iptables changes without an event. */
static void look_at_firewall(struct network *network, bool now)
{
	if (!network->routes)
		return;
	if (!firewall_look(network->firewall, now))
		open_watchers(network, network->namespace);
	if (find_filtered(network) != network->filtered)
		note_change(network);
}

bool network_is_filtered(struct network *network)
{
	look_at_firewall(network, false);
	return find_filtered(network);
}

bool network_has_real_gateway(struct network *network)
{
	if (!network->knows_gateway)
		network->gateway_is_real = !pasta_may_map_gateway();
	network->knows_gateway = true;
	return network->gateway_is_real;
}

void network_expect_rules(struct network *network)
{
	look_at_firewall(network, true);
	if (network->stale)
		catch_up(network);
}

struct in6_addr network_own_address(const struct network *network, int family)
{
	const struct route *route = uplink_default(&network->container->state->uplink, family);

	return route->kind && !ip_is_any(&route->source) ? route->source : ip_loopback(family);
}

int network_run(const struct network *network, helper_fn work, void *data, size_t size)
{
	return enter_and_run(network->namespace, work, data, size);
}

int network_make_socket(struct network *network, int family, int protocol)
{
	struct spares *spares = &network->spares[family == AF_INET6][protocol == IPPROTO_UDP];

	if (!spares->count || spares->protocol != protocol) {
		struct spares fresh = { family, protocol };
		int result = network_run(network, make_spares, &fresh, sizeof(fresh));

		if (result < 0)
			return result;
		drop_spares(spares);
		*spares = fresh;
	}
	return spares->fds[--spares->count];
}
