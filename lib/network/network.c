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
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "container.h"
#include "context.h"
#include "fd.h"
#include "network/firewall.h"
#include "network/netlink.h"
#include "network/pasta.h"
#include "network/routes.h"
#include "notify/helper.h"
#include "notify/procfs.h"
#include "peers/listener.h"
#include "store/store.h"
#include "switch/sock.h"

enum {
	SPARES = 8,	      /* sockets made by one helper */
	FIRST_LINKS = 16,     /* kernel modules put a few idle tunnels into every new namespace */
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
	bool selective, filtered;
	struct timer *stale; /* runs from a change until we have caught up */
	bool complained;
	bool knows_gateway, gateway_is_real;
	struct spares spares[2];
};

/* What a helper is to open in the namespace. */
struct errand {
	int namespace;
	bool wants_routes, wants_firewall;
	int queries, events;
	struct firewall_fds firewall;
	struct spares spares;
};

struct network *network_new(struct b4ns_container *container)
{
	struct network *network = g_new0(struct network, 1);

	network->container = container;
	network->anchor = network->namespace = -1;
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
	for (size_t i = 0; i < G_N_ELEMENTS(network->spares); i++)
		drop_spares(&network->spares[i]);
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
	char path[PROCFS_PATH_MAX];
	struct stat status;

	g_snprintf(path, sizeof(path), "/proc/%d/net/dev", pid);
	return stat(path, &status) == 0 && status.st_ino == network->inode;
}

int network_foreach_process(const struct network *network, process_fn visit, void *data)
{
	g_autoptr(GDir) all = g_dir_open("/proc", 0, NULL);
	const char *name;

	if (!all)
		return -EMFILE;
	while ((name = g_dir_read_name(all))) {
		pid_t pid = (pid_t)g_ascii_strtoll(name, NULL, 10);

		if (pid > 0 && network_has_process(network, pid) && !visit(pid, data))
			break;
	}
	return 0;
}

/* Runs in a helper that shares our descriptor table. */
static int run_errand(void *data)
{
	struct errand *errand = data;
	struct spares *spares = &errand->spares;
	auto_fd owner = ioctl(errand->namespace, NS_GET_USERNS);

	/* This fails if we are in that user namespace already, and then the next call decides. */
	setns(owner, CLONE_NEWUSER);
	if (setns(errand->namespace, CLONE_NEWNET) < 0)
		return -errno;
	if (errand->wants_routes) {
		errand->queries = netlink_open(NETLINK_ROUTE, 0);
		errand->events = netlink_open(NETLINK_ROUTE, ROUTE_EVENTS);
	}
	if (errand->wants_firewall)
		firewall_open(&errand->firewall);
	for (; spares->family && spares->count < SPARES; spares->count++) {
		spares->fds[spares->count] = sock_make(spares->family, spares->protocol);
		if (spares->fds[spares->count] < 0)
			return spares->count ? 0 : spares->fds[0];
	}
	return 0;
}

/* A tap that comes after the engine's link is the container's own doing: a VPN. */
static bool can_be_uplink(struct routes *routes, int ifindex, bool *is_tap)
{
	enum link_kind kind = routes_link_kind(routes, ifindex);

	*is_tap = kind == LINK_TAP;
	for (int earlier = LOOPBACK_IFINDEX + 1; *is_tap && earlier < MIN(ifindex, FIRST_LINKS);
	     earlier++)
		if (routes_link_kind(routes, earlier) >= LINK_TAP)
			return false;
	return kind >= LINK_TAP;
}

/* The uplink is the first fit link seen to carry a default route, for as long as it exists. */
static void learn_uplink(struct routes *routes, struct uplink *uplink, int family)
{
	struct route *known = family == AF_INET ? &uplink->default4 : &uplink->default6;
	struct route route = routes_default(routes, family);

	if (route.kind != ROUTE_GATEWAY && route.kind != ROUTE_ON_LINK)
		return;
	if (!uplink->ifindex && can_be_uplink(routes, route.ifindex, &uplink->is_tap))
		uplink->ifindex = route.ifindex;
	if (route.ifindex == uplink->ifindex &&
	    (uplink->is_tap || !known->kind || ip_equal(&known->gateway, &route.gateway)))
		*known = route;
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
	struct uplink *uplink = &network->container->state->uplink;

	timer_cancel(&network->stale);
	if (uplink->ifindex && routes_link_kind(network->routes, uplink->ifindex) == LINK_MISSING)
		*uplink = (struct uplink){ 0 };
	learn_uplink(network->routes, uplink, AF_INET);
	learn_uplink(network->routes, uplink, AF_INET6);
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
	struct errand errand = { namespace, !network->routes, true, .queries = -1, .events = -1 };
	int result = helper_run(CLONE_FILES, run_errand, &errand, sizeof(errand));
	auto_fd queries = errand.queries;
	auto_fd events = errand.events;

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
	return network->routes ? 0 : -errno;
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

int network_make_socket(struct network *network, int family, int protocol)
{
	struct spares *spares = &network->spares[family == AF_INET6];

	if (!spares->count || spares->protocol != protocol) {
		struct errand errand = { network->namespace, .spares = { family, protocol } };
		int result = helper_run(CLONE_FILES, run_errand, &errand, sizeof(errand));

		if (result < 0)
			return result;
		drop_spares(spares);
		*spares = errand.spares;
	}
	return spares->fds[--spares->count];
}
