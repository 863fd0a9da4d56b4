/* What a container's network would do with a connection: its routes and rules, kept up to date. */
#include "network/network.h"

#include <fcntl.h>
#include <linux/nsfs.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>

#include "model/context.h"
#include "network/engine.h"
#include "network/identity.h"
#include "network/qdiscs.h"
#include "network/spares.h"
#include "network/uplink.h"
#include "sys/bounds.h"
#include "sys/diag.h"
#include "sys/fd.h"
#include "sys/kernel.h"
#include "sys/namespace.h"
#include "sys/sock.h"

enum {
	SETTLE_US = 5 * 1000, /* a burst of changes is looked at once */
	/* A firewall is built rule by rule, and a route is replaced by deleting it first. */
	GRACE_US = 200 * 1000,
	LONGEST_GRACE_US = G_USEC_PER_SEC, /* if the changes go on */
	RECHECK_US = 800 * 1000,
	FIRST_RETRY_US = 10 * 1000,
	TUNNELS_KNOWN_US = G_USEC_PER_SEC, /* nothing tells us of the host's changes */
};

struct network {
	struct b4ns_container *container;
	container_fn changed, cut;
	struct identity identity;
	struct spares spares;
	struct sweep *sweep;

	int namespace;
	uint64_t cookie;
	struct routes *routes;
	struct firewall *firewall;
	struct diag *diag;
	int port_limit; /* its ip_unprivileged_port_start */
	bool complained;

	struct engine_client client;
	struct engine *engine; /* behind the uplink */
	int refused_link;      /* the newest that had no engine behind it */
	gint64 next_search, search_pause;

	struct link link; /* the uplink */
	unsigned int selectors;
	bool connected, limited;
	bool loads_legacy; /* a program has tried to load legacy iptables rules */
	uint32_t tap_rate;
	int route_mss[2];	   /* the lowest that any route sets, for IPv4 and IPv6 */
	enum b4ns_reason filtered; /* as the callback last heard */
	struct timer *stale;	   /* runs from a change until we have caught up */
	struct timer *grace;	   /* and this until established connections are looked at */
	gint64 grace_limit;
	struct timer *recheck;
	bool must_tell, must_check; /* the change was in the container's own namespace */
	GHashTable *tunnels;	    /* a set of struct tunnel */
};

struct tunnel {
	struct address target; /* first, as the key */
	bool is_skipped;
	gint64 until;
};

/* What a helper opens in the namespace. */
struct opened {
	int queries, events, diag, port_limit;
	struct firewall_fds firewall;
};

static void on_settled(void *network)
{
	network_catch_up(network);
}

static void note_engines_links(void *data)
{
	struct network *network = data;

	if (!network->stale)
		timer_start(network->container->loop, &network->stale,
			    g_get_monotonic_time() + SETTLE_US, on_settled, network);
}

static void note_change(void *data)
{
	struct network *network = data;

	network->must_tell = true;
	note_engines_links(network);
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
		firewall_look(network->firewall, true);
	if (network->container->state->uplink.ifindex &&
	    (network->must_check || engine_may_block_any(network)))
		network->cut(network->container);
	network->must_check = false;
}

static bool has_connections(const struct network *network)
{
	return network->container->state->has_switched || network->container->state->has_relayed;
}

static void begin_grace(void *data)
{
	struct network *network = data;
	gint64 now = g_get_monotonic_time();

	if (!network->grace)
		network->grace_limit = now + LONGEST_GRACE_US;
	if (has_connections(network))
		timer_start(network->container->loop, &network->grace,
			    MIN(now + GRACE_US, network->grace_limit), on_grace_over, network);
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
						  note_engines_links,
						  begin_grace,
						  network };
	network->sweep = sweep_new(container, &network->identity);
	network->tunnels = g_hash_table_new_full(address_key_hash, address_key_equal, g_free, NULL);
	return network;
}

void network_free(struct network *network)
{
	timer_cancel(&network->stale);
	timer_cancel(&network->grace);
	timer_cancel(&network->recheck);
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
	network->must_tell = true;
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
	network->must_tell = true;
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

/* A rule on marks does not count: a marked socket stays in the container anyway. */
static bool has_routing_rules(const struct network *network)
{
	return network->selectors & ~SELECTS_MARK;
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

	timer_cancel(&network->stale);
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
	if (!network->must_tell && network->connected == was_connected &&
	    network->filtered == was_filtered)
		return;
	network->must_tell = false;
	network->must_check = has_connections(network);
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

static int open_watchers(struct network *network, int namespace)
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
	firewall_look(network->firewall, true);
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
		identity_note_process(&network->identity, tid);
		network->must_tell = true;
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

static bool is_behind(const struct network *network)
{
	return network->stale || (!network->engine && network->next_search &&
				  g_get_monotonic_time() >= network->next_search);
}

void network_prepare(struct network *network, pid_t tid)
{
	if (network->identity.anchor < 0)
		network_identify(network, tid);
	if (!network->routes && !network_is_host(network))
		open_through(tid, network);
	else if (is_behind(network))
		network_catch_up(network);
}

void network_open_through_any(struct network *network)
{
	if (!network->routes && !network_is_host(network))
		network_foreach_process(network, open_through, network);
	else if (is_behind(network))
		network_catch_up(network);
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

struct route network_route(struct network *network, const struct in6_addr *ip)
{
	return network->routes ? routes_lookup(network->routes, ip) : (struct route){ 0 };
}

struct hop network_hop(struct network *network, const struct in6_addr *ip)
{
	struct hop hop = { network_route(network, ip) };

	if (network->connected)
		hop.uplink = network->container->state->uplink;
	if (network->engine)
		engine_complete_hop(network->engine, &hop);
	return hop;
}

enum b4ns_reason network_ask_engine(struct network *network, const struct tuple *flow)
{
	if (network->engine)
		return engine_decide(network->engine, flow);
	return network->container->state->standalone ? B4NS_REASON_NONE : B4NS_REASON_ENGINE_OPTION;
}

static bool find_tunnel(struct network *network, const struct in6_addr *ip,
			const struct in6_addr *host_ip)
{
	struct routes *host = network->container->context->routes;
	struct tunnel_layer layers[MAX_ENGINES + 2] = {
		{ network->routes, network->firewall, network->container->state->uplink.ifindex },
	};
	size_t count = 1 + engine_list_layers(network->engine, layers + 1);

	layers[count++] = (struct tunnel_layer){ host, NULL, routes_lookup(host, host_ip).ifindex };
	return tunnel_may_carry(layers, count, ip);
}

bool network_would_skip_tunnel(struct network *network, const struct address *target,
			       const struct in6_addr *host_ip)
{
	struct tunnel *tunnel = g_hash_table_lookup(network->tunnels, target);
	gint64 now = g_get_monotonic_time();

	if (tunnel && now < tunnel->until)
		return tunnel->is_skipped;
	if (g_hash_table_size(network->tunnels) >= MAX_ROUTES)
		g_hash_table_remove_all(network->tunnels);
	tunnel = g_new(struct tunnel, 1);
	*tunnel = (struct tunnel){ *target, find_tunnel(network, &target->ip, host_ip),
				   now + TUNNELS_KNOWN_US };
	g_hash_table_add(network->tunnels, tunnel);
	return tunnel->is_skipped;
}

bool network_admits(struct network *network, const struct tuple *flow, uint16_t port)
{
	return !network->engine || engine_admits(network->engine, flow, port);
}

void network_translate(struct network *network, struct tuple *flow)
{
	if (network->engine)
		engine_translate(network->engine, flow);
}

bool network_find_node(struct network *network, const struct in6_addr *ip, struct in6_addr *node)
{
	return network->engine && engine_find_node(network->engine, ip, node);
}

/* Takes in what has just changed, but leaves it to the timer to tell the upper layers. */
static void read_events(struct network *network)
{
	routes_read_events(network->routes);
	firewall_read_events(network->firewall);
	firewall_look(network->firewall, network->loads_legacy);
	if (!network->stale)
		return;
	network->selectors = routes_find_selectors(network->routes);
	network->link = links_get(network->routes, network->container->state->uplink.ifindex);
}

static struct route find_route(struct network *network, const struct tuple *flow)
{
	return has_routing_rules(network) ? routes_lookup_flow(network->routes, 0, flow) :
					    routes_lookup(network->routes, &flow->peer.ip);
}

static struct link get_link(struct network *network, int ifindex)
{
	return ifindex == network->link.ifindex ? network->link :
						  links_get(network->routes, ifindex);
}

/* Another veth leads to a second network of the engine's. */
static bool leads_to_engine(const struct network *network, const struct link *link)
{
	return link->ifindex == network->link.ifindex || link->kind == LINK_VETH_OUT;
}

/* A container can be shown a peer in a family in which it has no address. */
static struct tuple in_peers_family(const struct tuple *flow)
{
	struct tuple result = *flow;
	int family = ip_family(&flow->peer.ip);

	if (ip_family(&flow->local.ip) != family ||
	    ip_is_loopback(&flow->local.ip) != ip_is_loopback(&flow->peer.ip))
		result.local.ip = ip_any(family);
	return result;
}

static void on_recheck(void *data)
{
	struct network *network = data;

	network->must_check = true;
	begin_grace(network);
}

static unsigned int evaluate(struct network *network, const struct tuple *flow,
			     const struct link *link, enum question question)
{
	struct path path = { { flow->peer, false, link }, { flow->local, true }, flow->udp };
	unsigned int outcomes = firewall_evaluate(network->firewall, &path, question);

	/* No event will tell of a ban in an IP set, for one. Sweeps for those may take 1% of the
	 * time. */
	if ((outcomes & MAY_CHANGE) && !network->recheck)
		timer_start(network->container->loop, &network->recheck,
			    g_get_monotonic_time() +
				    MAX(RECHECK_US, 100 * sweep_get_cost(network->sweep)),
			    on_recheck, network);
	return outcomes;
}

enum admission network_judge_client(struct network *network, const struct tuple *client)
{
	const struct uplink *uplink = &network->container->state->uplink;
	struct tuple flow = in_peers_family(client);
	unsigned int outcomes;
	struct route back;
	struct link link;

	if (!network->routes)
		return ADMIT_UNKNOWN;
	read_events(network);
	back = find_route(network, &flow);
	/* A container that has never had a route in the client's family has not banned it. */
	if (back.kind == ROUTE_NONE && uplink_default(uplink, ip_family(&flow.peer.ip))->kind)
		return network->selectors & (SELECTS_MARK | SELECTS_TOS | SELECTS_USER) ?
			       ADMIT_UNKNOWN :
			       ADMIT_DROP;
	link = get_link(network, back.kind == ROUTE_LOCAL ? LOOPBACK_IFINDEX :
				 back.kind == ROUTE_NONE  ? uplink->ifindex :
							    back.ifindex);
	if ((network->selectors & (SELECTS_TOS | SELECTS_USER)) ||
	    firewall_has_ipsec(network->firewall, &flow) ||
	    (back.kind != ROUTE_LOCAL && uplink->ifindex && !leads_to_engine(network, &link)))
		return ADMIT_UNKNOWN;
	outcomes = evaluate(network, &flow, &link, NEW_CLIENT) &
		   ~(MAY_LOG | MAY_CHANGE | (network->selectors & SELECTS_MARK ? 0 : MAY_MARK));
	return outcomes == MAY_ACCEPT ? ADMIT :
	       outcomes == MAY_REJECT ? ADMIT_REJECT :
	       outcomes == MAY_DROP   ? ADMIT_DROP :
					ADMIT_UNKNOWN;
}

/* An MTU of Ethernet's or more is an engine's default, and says nothing about the path. */
int network_get_mss(struct network *network, const struct in6_addr *peer)
{
	enum { ETHERNET_MTU = 1500, LEAST_MAXSEG = 88, MOST_MAXSEG = 32767 };
	int family = ip_family(peer), mss = network->route_mss[family == AF_INET6];

	if (!network->link.mtu)
		return 0;
	if (mss <= MOST_MAXSEG && !ip_is_any(peer))
		mss = routes_find_mss(network->routes, peer);
	if (network->link.mtu < ETHERNET_MTU)
		mss = MIN(mss, mss_for_mtu(network->link.mtu, family));
	return mss > MOST_MAXSEG ? 0 : MAX(mss, LEAST_MAXSEG);
}

void network_clamp_mss(struct network *network, int fd, const struct in6_addr *peer)
{
	int mss = network_get_mss(network, peer);
	int own = mss ? sock_get_int(fd, IPPROTO_TCP, TCP_MAXSEG) : 0;

	if (mss && (own == TCP_MSS_DEFAULT || own > mss))
		sock_set_int(fd, IPPROTO_TCP, TCP_MAXSEG, mss);
}

bool network_carries(struct network *network, const struct tuple *connection, bool passes_engine)
{
	const struct uplink *uplink = &network->container->state->uplink;
	struct tuple flow = in_peers_family(connection);
	struct route route;
	struct link link;

	if (!network->routes || ip_is_loopback(&flow.peer.ip))
		return true;
	route = find_route(network, &flow);
	if (route.kind == ROUTE_LOCAL)
		return true;
	if (!network->connected ||
	    (route.kind == ROUTE_NONE && uplink_default(uplink, ip_family(&flow.peer.ip))->kind))
		return false;
	link = get_link(network, route.kind == ROUTE_NONE ? uplink->ifindex : route.ifindex);
	if (!leads_to_engine(network, &link) ||
	    firewall_has_ipsec(network->firewall, &flow) == YES ||
	    !(evaluate(network, &flow, &link, ESTABLISHED) & MAY_ACCEPT))
		return false;
	return !passes_engine || link.ifindex != uplink->ifindex || !network->engine ||
	       !engine_blocks(network->engine, &flow);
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
		firewall_look(network->firewall, false);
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
	firewall_look(network->firewall, true);
	network->loads_legacy = network->must_tell = true;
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
