/*
 * What an engine does with a container's traffic on its way to the host.
 *
 * A rootless engine routes between its bridges, filters and translates in a namespace of its own.
 * To a container all of that is just "by the gateway", so we must ask that namespace what really
 * leaves it untouched, and then the user-space stack behind it.
 */
#include "network/engine.h"

#include "network/namespaces.h"
#include "network/qdiscs.h"
#include "network/spares.h"
#include "network/stack.h"
#include "network/uplink.h"
#include "sys/bounds.h"
#include "sys/fd.h"
#include "sys/namespace.h"
#include "sys/sock.h"

enum { VOLATILE_ANSWER_US = 100 * 1000 };

struct engine {
	const struct engine_client *client;
	struct link link; /* that leads to it, as the namespace in front has it */
	unsigned int depth;

	/* Behind a tap. */
	struct stack stack;

	/* Behind a veth. */
	int namespace;
	struct routes *routes;

	/* Only if that namespace is the engine's own. */
	struct firewall *firewall;
	struct spares spares;
	bool is_current; /* what follows has been read since the last change of links or routes */
	struct uplink uplink;
	struct link port, inner, outer; /* inner is the bridge of the port, if it has one */
	bool has_qdisc;
	unsigned int selectors;
	struct engine *next; /* behind its uplink; NULL if we cannot tell */
	GHashTable *answers; /* a set of struct answer */
};

struct answer {
	struct tuple flow; /* first, and with the port the key */
	uint16_t port;	   /* that a flow from outside has dialled, or 0 */
	enum b4ns_reason reason;
	gint64 until;
};

struct sockets {
	int queries, events;
	struct firewall_fds firewall;
};

static struct engine *find(const struct engine_client *client, int namespace, struct routes *routes,
			   const struct link *link, pid_t former, unsigned int depth);

static gboolean same_flow(const void *a, const void *b)
{
	const struct answer *first = a, *second = b;

	return address_equal(&first->flow.peer, &second->flow.peer) &&
	       address_equal(&first->flow.local, &second->flow.local) &&
	       first->flow.udp == second->flow.udp && first->port == second->port;
}

static void note_links(void *data)
{
	struct engine *engine = data;

	engine->is_current = false;
	engine->client->links_changed(engine->client->data);
}

static void note_rules(void *data)
{
	struct engine *engine = data;

	g_hash_table_remove_all(engine->answers);
	engine->client->rules_changed(engine->client->data);
}

static int open_sockets(void *data)
{
	struct sockets *sockets = data;

	sockets->queries = netlink_open(NETLINK_ROUTE, 0);
	sockets->events = netlink_open(NETLINK_ROUTE, ROUTE_EVENTS);
	return 0;
}

static int open_all_sockets(void *data)
{
	open_sockets(data);
	return firewall_open(&((struct sockets *)data)->firewall);
}

/* The host's firewall applies to a host socket as it is, and we may not read it anyway. */
static bool watch_namespace(struct engine *engine, bool is_host)
{
	struct loop *loop = engine->client->loop;
	struct sockets sockets = { -1, -1 };

	if (is_host)
		open_sockets(&sockets);
	else if (namespace_run(engine->namespace, open_all_sockets, &sockets, sizeof(sockets)) == 0)
		engine->firewall = firewall_new(loop, engine->client->looks, engine->namespace,
						&sockets.firewall, note_rules, engine);
	if (sockets.queries >= 0 && sockets.events >= 0)
		engine->routes =
			routes_new(loop, &sockets.queries, &sockets.events, note_links, engine);
	fd_clear(&sockets.queries);
	fd_clear(&sockets.events);
	return engine->routes;
}

/* Even with nothing known behind it, it tells what stays within the engine's namespace. */
static bool accept_uplink(const struct link *link, void *data)
{
	struct engine *engine = data;

	if (engine->depth + 1 < MAX_ENGINES)
		engine->next = find(engine->client, engine->namespace, engine->routes, link, 0,
				    engine->depth + 1);
	return true;
}

static void refresh(struct engine *engine)
{
	struct routes *routes = engine->routes;

	if (engine->is_current)
		return;
	engine->is_current = true;
	g_hash_table_remove_all(engine->answers);
	if (links_get(routes, engine->uplink.ifindex).kind == LINK_MISSING) {
		engine->uplink = (struct uplink){ 0 };
		g_clear_pointer(&engine->next, engine_free);
	}
	uplink_learn(&engine->uplink, routes, accept_uplink, engine);
	engine->outer = links_get(routes, engine->uplink.ifindex);
	engine->port = links_get(routes, engine->link.peer_ifindex);
	engine->inner = engine->port.master ? links_get(routes, engine->port.master) : engine->port;
	engine->has_qdisc = qdiscs_exist(routes, engine->inner.ifindex) ||
			    qdiscs_exist(routes, engine->outer.ifindex) || engine->inner.has_xdp ||
			    engine->outer.has_xdp;
	engine->selectors = routes_find_selectors(routes);
}

/* A container can make a namespace and a veth into it, but cannot give that a way to the host. */
static bool find_namespace(struct engine *engine, struct routes *routes)
{
	struct found_namespace found = namespaces_find(routes, engine->link.peer_id);

	engine->namespace = found.fd;
	if (found.fd < 0 || !watch_namespace(engine, found.is_host))
		return false;
	if (!found.is_outside)
		refresh(engine);
	return found.is_outside || engine->next;
}

static struct engine *find(const struct engine_client *client, int namespace, struct routes *routes,
			   const struct link *link, pid_t former, unsigned int depth)
{
	struct engine *engine = g_new(struct engine, 1);

	*engine = (struct engine){ client, *link, depth, .namespace = -1 };
	engine->answers = g_hash_table_new_full(address_key_hash, same_flow, g_free, NULL);
	if (link->kind == LINK_TAP)
		engine->stack = stack_find(namespace, link, former);
	if (!engine->stack.pid && (link->kind != LINK_VETH_OUT || !find_namespace(engine, routes)))
		g_clear_pointer(&engine, engine_free);
	return engine;
}

struct engine *engine_find(const struct engine_client *client, int namespace, struct routes *routes,
			   const struct link *link, pid_t former)
{
	return find(client, namespace, routes, link, former, 0);
}

void engine_free(struct engine *engine)
{
	for (struct engine *next; engine; engine = next) {
		next = engine->next;
		g_clear_pointer(&engine->firewall, firewall_free);
		g_clear_pointer(&engine->routes, routes_free);
		g_hash_table_unref(engine->answers);
		spares_clear(&engine->spares);
		fd_clear(&engine->namespace);
		g_free(engine);
	}
}

bool engine_is_behind(const struct engine *engine, const struct link *link)
{
	return link->kind == engine->link.kind && link->peer_id == engine->link.peer_id &&
	       link->peer_ifindex == engine->link.peer_ifindex;
}

bool engine_has_address(const struct engine *engine, const struct in6_addr *ip)
{
	return engine->routes && routes_lookup(engine->routes, ip).kind == ROUTE_LOCAL;
}

pid_t engine_get_stack(const struct engine *engine)
{
	return engine->stack.pid;
}

bool engine_limits_link(const struct engine *engine)
{
	return engine->routes && (qdiscs_exist(engine->routes, engine->link.peer_ifindex) ||
				  links_get(engine->routes, engine->link.peer_ifindex).has_xdp);
}

int engine_make_socket(struct engine *engine, int family, int protocol)
{
	return engine->firewall ?
		       spares_take(&engine->spares, engine->namespace, family, protocol) :
		       sock_make(family, protocol);
}

void engine_complete_hop(const struct engine *engine, struct hop *hop)
{
	hop->mirrors_host =
		engine->stack.options.is_pasta && hop->route.kind == ROUTE_ON_LINK &&
		routes_lookup(engine->client->host, &hop->route.source).kind == ROUTE_LOCAL;
	hop->gateway_is_real = hop->mirrors_host && engine->stack.options.keeps_gateway;
}

static struct endpoint container_endpoint(const struct engine *engine,
					  const struct address *address)
{
	return (struct endpoint){ *address, false, &engine->inner,
				  engine->port.master ? &engine->port : NULL };
}

static struct path path_out(const struct engine *engine, const struct tuple *flow,
			    const struct in6_addr *masquerade)
{
	return (struct path){ container_endpoint(engine, &flow->local),
			      { flow->peer, false, &engine->outer },
			      flow->udp,
			      *masquerade };
}

/* Sets the answer's reason, unless the flow passes, and is masqueraded if it leaves. */
static void ask_firewall(struct engine *engine, struct answer *answer, const struct path *path)
{
	unsigned int outcomes = firewall_evaluate(engine->firewall, path,
						  answer->port ? NEW_CLIENT : NEW_UNTOUCHED);
	unsigned int expected = MAY_ACCEPT | (answer->port ? 0 : MAY_MASQUERADE);
	unsigned int harmless = MAY_CHANGE | (answer->port ? MAY_LOG : 0) |
				(engine->selectors & SELECTS_MARK ? 0 : MAY_MARK);

	if ((outcomes & ~harmless) != expected)
		answer->reason = B4NS_REASON_ENGINE_FIREWALL;
	if (outcomes & MAY_CHANGE)
		answer->until = g_get_monotonic_time() + VOLATILE_ANSWER_US;
}

static void answer_outbound(struct engine *engine, struct answer *answer, const struct route *route)
{
	const struct tuple *flow = &answer->flow;
	struct route forward = routes_lookup_flow(engine->routes, engine->inner.ifindex, flow);
	struct path path = path_out(engine, flow, &route->source);

	if (engine->has_qdisc || (engine->next && engine_limits_link(engine->next)))
		answer->reason = B4NS_REASON_TRAFFIC_CONTROL;
	else if (firewall_has_ipsec(engine->firewall, flow))
		answer->reason = B4NS_REASON_TUNNEL;
	else if ((engine->selectors & (SELECTS_SOURCE_PORT | SELECTS_TOS | SELECTS_USER)) ||
		 forward.ifindex != route->ifindex || !ip_equal(&forward.gateway, &route->gateway))
		answer->reason = B4NS_REASON_ENGINE_FIREWALL;
	else /* Without masquerading no reply comes back, which is one way to cut a network off. */
		ask_firewall(engine, answer, &path);
}

static void answer_inbound(struct engine *engine, struct answer *answer)
{
	const struct tuple *flow = &answer->flow;
	int family = ip_family(&flow->peer.ip);
	struct path path = { { flow->peer, false, &engine->outer },
			     container_endpoint(engine, &flow->local),
			     flow->udp,
			     .dialled = { uplink_default(&engine->uplink, family)->source,
					  answer->port } };

	if (ip_family(&path.dialled.ip) != family)
		path.dialled.ip = ip_any(family);
	ask_firewall(engine, answer, &path);
}

/* route is for a flow that leaves, and port for one from outside. */
static enum b4ns_reason get_answer(struct engine *engine, const struct tuple *flow,
				   const struct route *route, uint16_t port)
{
	struct answer *answer, fresh = { *flow, port, B4NS_REASON_NONE, G_MAXINT64 };

	firewall_poll_legacy(engine->firewall, false);
	answer = g_hash_table_lookup(engine->answers, &fresh);
	if (answer && g_get_monotonic_time() < answer->until)
		return answer->reason;
	if (g_hash_table_size(engine->answers) >= MAX_ROUTES)
		g_hash_table_remove_all(engine->answers);
	firewall_read_events(engine->firewall);
	if (route)
		answer_outbound(engine, &fresh, route);
	else
		answer_inbound(engine, &fresh);
	g_hash_table_add(engine->answers, g_memdup2(&fresh, sizeof(fresh)));
	return fresh.reason;
}

enum b4ns_reason engine_decide(struct engine *engine, const struct tuple *flow)
{
	struct tuple onward = *flow;

	for (; engine && engine->firewall; engine = engine->next) {
		enum b4ns_reason reason;
		struct hop hop;

		refresh(engine);
		hop = (struct hop){ routes_lookup(engine->routes, &flow->peer.ip), engine->uplink };
		if (engine->next)
			engine_complete_hop(engine->next, &hop);
		if (decide_hop(&hop, &flow->peer.ip))
			return B4NS_REASON_LOCAL;
		reason = get_answer(engine, &onward, &hop.route, 0);
		if (reason)
			return reason;
		onward.local.ip = hop.route.source;
	}
	return !engine || stack_options_divert(&engine->stack.options, flow) ?
		       B4NS_REASON_ENGINE_OPTION :
		       B4NS_REASON_NONE;
}

static bool has_overlay(const struct engine *engine)
{
	g_autoptr(GArray) links = links_list(engine->routes);

	for (guint i = 0; links && i < links->len; i++)
		if (g_array_index(links, struct link, i).kind == LINK_OVERLAY)
			return true;
	return false;
}

bool engine_blocks(struct engine *engine, const struct tuple *flow)
{
	bool is_any = ip_is_any(&flow->peer.ip);
	struct tuple onward = *flow;

	for (; engine && engine->firewall; engine = engine->next) {
		struct route route = routes_lookup(engine->routes, &flow->peer.ip);
		struct link other;
		struct path path;

		refresh(engine);
		path = path_out(
			engine, &onward,
			&uplink_default(&engine->uplink, ip_family(&flow->peer.ip))->source);
		if (!is_any && route.ifindex != engine->uplink.ifindex) {
			other = links_get(engine->routes, route.ifindex);
			path.server.link = &other;
			path.masquerade = in6addr_any;
			return other.kind == LINK_OVERLAY &&
			       !(firewall_evaluate(engine->firewall, &path, ESTABLISHED) &
				 MAY_ACCEPT);
		}
		if (is_any && has_overlay(engine))
			path.server.link = NULL;
		if (is_any ?
			    firewall_evaluate(engine->firewall, &path, ESTABLISHED_MAY_BLOCK) &
				    (MAY_BLOCK | MAY_ALTER) :
			    !(firewall_evaluate(engine->firewall, &path, ESTABLISHED) & MAY_ACCEPT))
			return true;
		onward.local.ip = path.masquerade;
	}
	return false;
}

bool engine_admits(struct engine *engine, const struct tuple *flow, uint16_t port)
{
	struct tuple client = *flow, any_port;

	if (!engine->firewall)
		return true;
	refresh(engine);
	/* The container may see the client in another family than it has. */
	if (ip_family(&flow->peer.ip) != ip_family(&flow->local.ip))
		client.peer.ip = ip_any(ip_family(&flow->local.ip));
	/* An answer that does not depend on the client's port serves for its next connection too.
	 */
	any_port = (struct tuple){ { client.peer.ip }, client.local, client.udp };
	return !get_answer(engine, &any_port, NULL, port) ||
	       !get_answer(engine, &client, NULL, port);
}

void engine_translate(struct engine *engine, struct tuple *flow)
{
	if (engine->firewall)
		firewall_translate(engine->firewall, flow);
}

bool engine_find_node(struct engine *engine, const struct in6_addr *ip, struct in6_addr *node)
{
	struct route route =
		engine->firewall ? routes_lookup(engine->routes, ip) : (struct route){ 0 };

	if (route.kind != ROUTE_GATEWAY && route.kind != ROUTE_ON_LINK)
		return false;
	refresh(engine);
	return route.ifindex != engine->uplink.ifindex && route.ifindex != engine->inner.ifindex &&
	       links_find_remote(engine->routes, route.ifindex,
				 route.kind == ROUTE_GATEWAY ? &route.gateway : ip, node) &&
	       ip_is_routable(node) && !engine->has_qdisc &&
	       !qdiscs_exist(engine->routes, route.ifindex) &&
	       routes_lookup(engine->routes, node).ifindex == engine->uplink.ifindex;
}

/* slirp4netns has its name server just after its gateway, and gvisor-tap-vsock on it. */
void engine_list_mapped(struct engine *engine, const struct uplink *uplink, GArray *mapped)
{
	const struct stack_options *options;

	for (; engine && engine->firewall; engine = engine->next) {
		refresh(engine);
		uplink = &engine->uplink;
	}
	if (!engine || !engine->stack.pid)
		return;
	options = &engine->stack.options;
	g_array_append_vals(mapped, options->mapped, options->mapped_count);
	for (int ipv6 = 0; ipv6 < 2 && !options->keeps_gateway; ipv6++) {
		const struct route *route = uplink_default(uplink, ipv6 ? AF_INET6 : AF_INET);
		struct mapped both[] = { { route->gateway, MEANS_LOOPBACK },
					 { route->gateway, MEANS_RESOLVER } };

		both[1].ip.s6_addr[15] += !options->is_rootlesskit;
		if (route->kind == ROUTE_GATEWAY)
			g_array_append_vals(mapped, both, options->is_pasta ? 1 : 2);
	}
}

size_t engine_list_layers(struct engine *engine, struct tunnel_layer *layers)
{
	size_t count = 0;

	for (; engine && engine->firewall; engine = engine->next) {
		refresh(engine);
		layers[count++] = (struct tunnel_layer){ engine->routes, engine->firewall,
							 engine->uplink.ifindex };
	}
	return count;
}
