/* Opens a container's network namespace, and follows its uplink, routes and rules as they change.
 */
#include "network/network.h"

#include <fcntl.h>
#include <linux/nsfs.h>
#include <sys/ioctl.h>

#include "model/context.h"
#include "network/private.h"
#include "network/qdiscs.h"
#include "network/uplink.h"
#include "sys/diag.h"
#include "sys/fd.h"
#include "sys/namespace.h"
#include "sys/sock.h"

enum {
	REFRESH_US = 5 * 1000, /* a burst of changes is looked at once */
	/* A firewall is built rule by rule, and a route is replaced by deleting it first. */
	GRACE_US = 200 * 1000,
	LONGEST_GRACE_US = G_USEC_PER_SEC, /* if the changes go on */
	RECHECK_US = 800 * 1000,
	FIRST_RETRY_US = 10 * 1000,
};

/* What a helper opens in the namespace. */
struct opened {
	int queries, events, diag, port_limit;
	struct firewall_fds firewall;
};

static void on_refresh(void *network)
{
	network_catch_up(network);
}

static void schedule_refresh(void *data)
{
	struct network *network = data;

	if (!network->refresh_timer)
		timer_start(network->container->loop, &network->refresh_timer,
			    g_get_monotonic_time() + REFRESH_US, on_refresh, network);
}

static void note_change(void *data)
{
	struct network *network = data;

	network->needs_callback = true;
	schedule_refresh(network);
}

/* Searching a container's descriptors is slow, and an engine's rules change all the time. */
static bool engine_may_block_any(struct network *network)
{
	for (int i = 0; network->engine && i < 4; i++) {
		int family = i / 2 ? AF_INET6 : AF_INET;
		const struct route *route =
			uplink_default(&network->container->state->uplink, family);
		struct tuple flow = { { ip_any(family) }, { route->source }, .udp = i % 2 };

		if (route->kind && engine_blocks(network->engine, &flow))
			return true;
	}
	return false;
}

static void on_grace_over(void *data)
{
	struct network *network = data;

	if (network->loads_legacy)
		firewall_poll_legacy(network->firewall, true);
	if (network->container->state->uplink.ifindex &&
	    (network->needs_sweep || engine_may_block_any(network)))
		network->cut(network->container);
	network->needs_sweep = false;
}

static bool has_connections(const struct network *network)
{
	return network->container->state->has_switched || network->container->state->has_relayed;
}

static void begin_grace(void *data)
{
	struct network *network = data;
	gint64 now = g_get_monotonic_time();

	if (!network->grace_timer)
		network->grace_limit = now + LONGEST_GRACE_US;
	if (has_connections(network))
		timer_start(network->container->loop, &network->grace_timer,
			    MIN(now + GRACE_US, network->grace_limit), on_grace_over, network);
}

static void on_recheck(void *data)
{
	struct network *network = data;

	network->needs_sweep = true;
	begin_grace(network);
}

/* No event tells of a ban in an IP set, for one. The sweeps for those may take 1% of the time. */
void network_schedule_recheck(struct network *network)
{
	gint64 pause = MAX(RECHECK_US, 100 * sweep_get_cost(network->sweep));

	if (!network->recheck_timer)
		timer_start(network->container->loop, &network->recheck_timer,
			    g_get_monotonic_time() + pause, on_recheck, network);
}

struct network *network_new(struct b4ns_container *container, container_fn changed,
			    container_fn cut)
{
	struct network *network = g_new(struct network, 1);

	*network = (struct network){ container,	      changed,	       cut, .identity.anchor = -1,
				     .namespace = -1, .port_limit = -1 };
	network->client = (struct engine_client){ container->loop,
						  container->context->routes,
						  container->context->legacy_looks,
						  schedule_refresh,
						  begin_grace,
						  network };
	network->sweep = sweep_new(container, &network->identity);
	network->tunnels = g_hash_table_new_full(address_key_hash, address_key_equal, g_free, NULL);
	return network;
}

void network_free(struct network *network)
{
	timer_cancel(&network->refresh_timer);
	timer_cancel(&network->grace_timer);
	timer_cancel(&network->recheck_timer);
	sweep_free(network->sweep);
	g_hash_table_unref(network->tunnels);
	g_clear_pointer(&network->routes, routes_free);
	g_clear_pointer(&network->firewall, firewall_free);
	g_clear_pointer(&network->engine, engine_free);
	spares_clear(&network->spares);
	g_clear_pointer(&network->diag, diag_unref);
	fd_clear(&network->port_limit);
	fd_clear(&network->namespace);
	identity_clear(&network->identity, network->container);
	g_free(network);
}

/* The search is slow, so for a link that was refused it is repeated less and less often. */
static bool find_engine(const struct link *link, void *data)
{
	struct network *network = data;
	struct state *state = network->container->state;
	bool is_uplink = link->ifindex == state->uplink.ifindex;
	struct engine *engine;

	if (link->ifindex <= network->refused_link && g_get_monotonic_time() < network->next_search)
		return false;
	engine = engine_find(&network->client, network->namespace, network->routes, link,
			     is_uplink ? 0 : state->former_stack);
	if (!engine) {
		network->search_pause = link->ifindex > network->refused_link ?
						FIRST_RETRY_US :
						2 * network->search_pause;
		network->refused_link = MAX(network->refused_link, link->ifindex);
		network->next_search = g_get_monotonic_time() + network->search_pause;
		return false;
	}
	network->engine = engine;
	network->next_search = 0;
	if (engine_get_stack(engine))
		state->stack = engine_get_stack(engine);
	return true;
}

static bool has_lost_uplink(const struct network *network)
{
	int ifindex = network->container->state->uplink.ifindex;
	struct link link = links_get(network->routes, ifindex);

	/* Another link can be given the same index. */
	return ifindex &&
	       (link.kind == LINK_MISSING || (network->engine && link.kind != LINK_UNKNOWN &&
					      !engine_is_behind(network->engine, &link)));
}

static void forget_uplink(struct network *network)
{
	struct state *state = network->container->state;

	network->connected = false;
	if (has_connections(network))
		network->cut(network->container);
	sweep_finish(network->sweep); /* before another uplink can take its place */
	g_clear_pointer(&network->engine, engine_free);
	network->needs_callback = true;
	state->former_stack = state->stack;
	state->uplink = (struct uplink){ 0 };
	state->standalone = false;
}

/*
 * A second network of the engine's may take over the default route. A gateway other than the engine
 * itself is a sibling, such as a VPN, which the container's traffic must not skip.
 */
static void move_uplink(struct network *network)
{
	struct uplink *uplink = &network->container->state->uplink;
	struct route route = routes_default(network->routes, AF_INET);
	struct engine *engine;
	struct link link;

	if (!network->engine || route.kind != ROUTE_GATEWAY || route.ifindex == uplink->ifindex ||
	    !engine_has_address(network->engine, &route.gateway))
		return;
	link = links_get(network->routes, route.ifindex);
	if (link.kind != LINK_VETH_OUT ||
	    link.peer_id != links_get(network->routes, uplink->ifindex).peer_id)
		return;
	engine = engine_find(&network->client, network->namespace, network->routes, &link, 0);
	if (!engine)
		return;
	engine_free(network->engine);
	network->engine = engine;
	network->needs_callback = true;
	*uplink = (struct uplink){ link.ifindex };
}

static void follow_uplink(struct network *network)
{
	struct state *state = network->container->state;
	struct link link;

	if (g_get_monotonic_time() >= network->next_search)
		network->next_search = 0;
	if (has_lost_uplink(network))
		forget_uplink(network);
	move_uplink(network);
	uplink_learn(&state->uplink, network->routes, find_engine, network);
	link = links_get(network->routes, state->uplink.ifindex);
	/* A supervisor before us may have learnt the uplink. */
	if (state->uplink.ifindex && !state->standalone && !network->engine)
		find_engine(&link, network);
	network->connected = link.is_up;
	network->link = link;
	for (int i = 0; i < 2; i++) {
		struct in6_addr any = ip_any(i ? AF_INET6 : AF_INET);

		network->route_mss[i] = routes_find_mss(network->routes, &any);
	}
}

static enum b4ns_reason find_filtered(struct network *network)
{
	if (has_routing_rules(network) || !network->firewall ||
	    firewall_has_rules(network->firewall))
		return B4NS_REASON_FIREWALL;
	return network->limited ? B4NS_REASON_TRAFFIC_CONTROL : B4NS_REASON_NONE;
}

void network_catch_up(struct network *network)
{
	const struct uplink *uplink = &network->container->state->uplink;
	bool was_connected = network->connected;
	enum b4ns_reason was_filtered = network->filtered;

	timer_cancel(&network->refresh_timer);
	g_hash_table_remove_all(network->tunnels);
	follow_uplink(network);
	network->selectors = routes_find_selectors(network->routes);
	network->limited = qdiscs_exist(network->routes, 0) || network->link.has_xdp ||
			   (network->engine && engine_limits_link(network->engine));
	network->tap_rate = network->limited && uplink->is_tap ?
				    qdiscs_find_rate(network->routes, uplink->ifindex) :
				    0;
	network->filtered = find_filtered(network);
	if (!network->filtered != !was_filtered)
		container_log(network->container, B4NS_LOG_DEBUG, "has %s rules of its own",
			      network->filtered ? "got" : "no more");
	if (!network->needs_callback && network->connected == was_connected &&
	    network->filtered == was_filtered)
		return;
	network->needs_callback = false;
	network->needs_sweep = has_connections(network);
	begin_grace(network);
	network->changed(network->container);
}

static int open_inside(void *data)
{
	struct opened *opened = data;

	opened->queries = netlink_open(NETLINK_ROUTE, 0);
	opened->events = netlink_open(NETLINK_ROUTE, ROUTE_EVENTS);
	opened->diag = netlink_open(NETLINK_SOCK_DIAG, 0);
	opened->port_limit =
		open("/proc/sys/net/ipv4/ip_unprivileged_port_start", O_RDONLY | O_CLOEXEC);
	return firewall_open(&opened->firewall);
}

static int open_netlink(struct network *network, int namespace)
{
	struct loop *loop = network->container->loop;
	struct opened opened = { -1, -1, -1, -1 };
	int result = namespace_run(namespace, open_inside, &opened, sizeof(opened));
	auto_fd queries = opened.queries;
	auto_fd events = opened.events;
	auto_fd diag = opened.diag;
	auto_fd port_limit = opened.port_limit;

	if (result < 0)
		return result;
	network->firewall = firewall_new(loop, network->client.looks, namespace, &opened.firewall,
					 note_change, network);
	if (queries < 0 || events < 0)
		return MIN(queries, events);
	network->cookie = sock_get_u64(queries, SO_NETNS_COOKIE);
	network->routes = routes_new(loop, &queries, &events, note_change, network);
	if (!network->routes)
		return -errno;
	network->diag = diag_new(fd_steal(&diag));
	network->port_limit = fd_steal(&port_limit);
	firewall_poll_legacy(network->firewall, true);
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
	result = open_netlink(network, namespace);
	if (result == 0) {
		network->namespace = fd_steal(&namespace);
		identity_note_process(&network->identity, tid);
		network->needs_callback = true;
		network_catch_up(network);
		return false;
	}
	network->cookie = 0;
	g_clear_pointer(&network->firewall, firewall_free);
	if (!network->has_warned)
		container_log(network->container, B4NS_LOG_WARNING,
			      "cannot enter its network namespace, so nothing is switched: %s",
			      g_strerror(-result));
	network->has_warned = true;
	return false;
}

static bool needs_refresh(const struct network *network)
{
	return network->refresh_timer || (!network->engine && network->next_search &&
					  g_get_monotonic_time() >= network->next_search);
}

void network_prepare(struct network *network, pid_t tid)
{
	if (network->identity.anchor < 0)
		network_identify(network, tid);
	if (!network->routes && !network_is_host(network))
		open_through(tid, network);
	else if (needs_refresh(network))
		network_catch_up(network);
}

void network_open_through_any(struct network *network)
{
	if (!network->routes && !network_is_host(network))
		network_foreach_process(network, open_through, network);
	else if (needs_refresh(network))
		network_catch_up(network);
}

bool network_open_unasked(struct network *network)
{
	pid_t first = network->identity.first;

	if (first && network_has_process(network, first))
		network_prepare(network, first);
	else if (network->identity.anchor >= 0)
		network_open_through_any(network);
	return network->routes;
}

int network_identify(struct network *network, pid_t pid)
{
	return identity_learn(&network->identity, network->container, pid);
}

void network_resume(struct network *network)
{
	identity_resume(&network->identity, network->container);
	network_open_through_any(network);
}

bool network_is_host(const struct network *network)
{
	return network->identity.is_host;
}

bool network_has_process(const struct network *network, pid_t pid)
{
	return identity_has_process(&network->identity, pid);
}

int network_foreach_process(const struct network *network, process_fn visit, void *data)
{
	return identity_foreach_process(&network->identity, visit, data);
}

void network_sweep(struct network *network, sweep_fn visit)
{
	sweep_start(network->sweep, visit);
}

uint64_t network_get_cookie(const struct network *network)
{
	return network->cookie;
}

int network_open_owner(const struct network *network)
{
	return or_errno(ioctl(network->namespace, NS_GET_USERNS));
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

enum b4ns_reason network_why_filtered(struct network *network)
{
	if (network->firewall)
		firewall_poll_legacy(network->firewall, false);
	return find_filtered(network);
}

bool network_is_filtered(struct network *network)
{
	return network_why_filtered(network) != B4NS_REASON_NONE;
}

bool network_is_limited(const struct network *network)
{
	return network->limited;
}

bool network_is_connected(const struct network *network)
{
	return network->connected;
}

void network_expect_rules(struct network *network)
{
	if (!network->routes)
		return;
	firewall_poll_legacy(network->firewall, true);
	network->loads_legacy = network->needs_callback = true;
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

int network_make_socket(struct network *network, int family, int protocol)
{
	return spares_take(&network->spares, network->namespace, family, protocol);
}

int network_make_labelled(struct network *network, const struct label *label, int family,
			  int protocol)
{
	return spares_take_labelled(&network->spares, network->namespace, label, family, protocol);
}

int network_make_caller(struct network *network, int family, int protocol)
{
	if (network->limited && network->engine && !engine_get_stack(network->engine))
		return engine_make_socket(network->engine, family, protocol);
	return network_make_socket(network, family, protocol);
}

uint32_t network_get_tap_rate(const struct network *network)
{
	return network->tap_rate;
}
