/* What a container's network would do with a connection: its routes and rules, kept up to date. */
#include "network/network.h"

#include <fcntl.h>
#include <linux/nsfs.h>
#include <sys/ioctl.h>

#include "model/container.h"
#include "model/context.h"
#include "network/engine.h"
#include "network/firewall.h"
#include "network/parts.h"
#include "network/pasta.h"
#include "network/routes.h"
#include "sys/diag.h"
#include "sys/fd.h"
#include "sys/namespace.h"
#include "sys/netlink.h"
#include "sys/procfs.h"
#include "sys/sock.h"
#include "sys/store.h"

enum { SETTLE_US = 5 * 1000 }; /* a burst of changes is looked at once */

/* What a helper is to open in the namespace. */
struct wanted {
	bool wants_routes;
	int queries, events, diag, port_limit;
	struct firewall_fds firewall;
};

struct network *network_new(struct b4ns_container *container, container_fn changed)
{
	struct network *network = g_new0(struct network, 1);

	network->container = container;
	network->changed = changed;
	network->anchor = network->namespace = network->port_limit = -1;
	return network;
}

void network_free(struct network *network)
{
	timer_cancel(&network->stale);
	g_clear_pointer(&network->routes, routes_free);
	g_clear_pointer(&network->firewall, firewall_free);
	g_clear_pointer(&network->engine, engine_release);
	network_drop_spares(network);
	g_clear_pointer(&network->diag, diag_unref);
	fd_clear(&network->port_limit);
	fd_clear(&network->namespace);
	store_close(network->container->context->store, &network->anchor);
	g_free(network);
}

static int open_inside(void *data)
{
	struct wanted *wanted = data;

	if (wanted->wants_routes) {
		wanted->queries = netlink_open(NETLINK_ROUTE, 0);
		wanted->events = netlink_open(NETLINK_ROUTE, ROUTE_EVENTS);
		wanted->diag = netlink_open(NETLINK_SOCK_DIAG, 0);
		wanted->port_limit =
			open("/proc/sys/net/ipv4/ip_unprivileged_port_start", O_RDONLY | O_CLOEXEC);
	}
	firewall_open(&wanted->firewall);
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
	network->changed(network->container);
}

void network_catch_up(struct network *network)
{
	timer_cancel(&network->stale);
	routes_learn_uplink(network->routes, &network->container->state->uplink);
	network->connected =
		routes_link_is_up(network->routes, network->container->state->uplink.ifindex);
	network->selective = routes_are_selective(network->routes);
	set_filtered(network, find_filtered(network));
}

static void on_settled(void *network)
{
	network_catch_up(network);
}

static void note_change(void *data)
{
	struct network *network = data;

	if (!network->stale)
		timer_start(network->container->loop, &network->stale,
			    g_get_monotonic_time() + SETTLE_US, on_settled, network);
}

static int open_watchers(struct network *network, int namespace)
{
	struct loop *loop = network->container->loop;
	struct wanted wanted = { !network->routes, -1, -1, -1, -1 };
	int result = namespace_run(namespace, open_inside, &wanted, sizeof(wanted));
	auto_fd queries = wanted.queries;
	auto_fd events = wanted.events;
	auto_fd diag = wanted.diag;
	auto_fd port_limit = wanted.port_limit;

	if (result < 0)
		return result;
	g_clear_pointer(&network->firewall, firewall_free);
	network->firewall = firewall_new(loop, &wanted.firewall, note_change, network);
	firewall_look(network->firewall, true);
	if (network->routes)
		return 0;
	if (queries < 0 || events < 0)
		return MIN(queries, events);
	network->cookie = sock_get_u64(queries, SO_NETNS_COOKIE);
	network->routes = routes_new(loop, &queries, &events, note_change, network);
	if (!network->routes)
		return -errno;
	network->diag = diag_new(fd_steal(&diag));
	network->port_limit = fd_steal(&port_limit);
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
		network_catch_up(network);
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
		network_catch_up(network);
}

void network_open_through_any(struct network *network)
{
	if (!network->routes && !network->is_host)
		network_foreach_process(network, open_through, network);
	else if (network->stale)
		network_catch_up(network);
}

uint64_t network_get_cookie(const struct network *network)
{
	return network->cookie;
}

int network_open_owner(const struct network *network)
{
	return or_errno(ioctl(network->namespace, NS_GET_USERNS));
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
				engine_find(network->container->loop, network->routes,
					    routes_peer_id(network->routes, uplink->ifindex));
	}
	return network->engine;
}

struct diag *network_get_diag(const struct network *network)
{
	return network->diag;
}

struct routes *network_get_routes(const struct network *network)
{
	return network->routes;
}

bool network_port_is_privileged(const struct network *network, uint16_t port)
{
	char text[16];

	return port && (procfs_read_start(network->port_limit, text, sizeof(text)) <= 0 ||
			port < g_ascii_strtoull(text, NULL, 10));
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

enum b4ns_reason network_why_filtered(struct network *network)
{
	return network_is_filtered(network) ? B4NS_REASON_FIREWALL : B4NS_REASON_NONE;
}

bool network_is_connected(const struct network *network)
{
	return network->connected;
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
		network_catch_up(network);
}

struct in6_addr network_own_address(const struct network *network, int family)
{
	const struct route *route = uplink_default(&network->container->state->uplink, family);

	return route->kind && !ip_is_any(&route->source) ? route->source : ip_loopback(family);
}

int network_run(const struct network *network, helper_fn work, void *data, size_t size)
{
	return namespace_run(network->namespace, work, data, size);
}
