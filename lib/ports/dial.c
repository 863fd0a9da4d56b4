/*
 * Connects a socket of ours to a listener of the program's. Servers let localhost in without a
 * password, so a caller that did not come by the container's loopback must never seem to.
 */
#include "ports/dial.h"

#include <linux/fib_rules.h>

#include "model/config.h"
#include "network/links.h"
#include "network/network.h"
#include "network/routes.h"
#include "ports/outside.h"
#include "ports/steer.h"
#include "sockets/records.h"
#include "sys/fd.h"
#include "sys/kernel.h"

enum { OUR_TABLE = OUR_ROUTE_PROTOCOL };

bool publish_lacks_accept_trap(const struct b4ns_container *container)
{
	return container->state->nerdctl || container->state->has_pinned ||
	       config_choice(container->config, CHOICE_NO_PORTS);
}

bool publish_reach(const struct listener *listener, int family, struct address *target)
{
	*target = listener->host.address;
	if (ip_is_any(&target->ip))
		target->ip = ip_loopback(family);
	return binding_takes_family(&listener->host, family);
}

/* Nobody may forge a source on the host, so it is one of the host's: loopback if it has no other.
 */
static struct in6_addr find_host_address(struct b4ns_context *context, int family)
{
	struct route route = routes_default(context->routes, family);
	struct in6_addr found = ip_loopback(family);
	g_autoptr(GArray) all = NULL;

	if (route.kind && ip_is_routable(&route.source))
		return route.source;
	all = links_list_addresses(context->routes);
	for (guint i = 0; i < all->len; i++) {
		const struct in6_addr *ip = &g_array_index(all, struct link_address, i).subnet.ip;

		if (ip_family(ip) == family && ip_is_routable(ip))
			return *ip;
	}
	if (family == AF_INET)
		found.s6_addr[15] = 2;
	return found;
}

/* The server sees this very address. */
int publish_bind_source(struct b4ns_container *container, int fd, int family,
			const struct address *target, bool from_loopback)
{
	int target_family = ip_family(&target->ip);
	struct in6_addr source = from_loopback ?
					 ip_loopback(target_family) :
					 find_host_address(container->context, target_family);

	if (ip_is_loopback(&source) && !container->state->names_callers)
		steer_exempt(fd);
	/* Unbound, a socket calls one of the host's addresses from one of the same kind. */
	if (from_loopback ? ip_is_loopback(&target->ip) :
			    ip_is_routable(&source) && ip_equal(&source, &target->ip))
		return 0;
	return sock_bind_ip(fd, family, &source);
}

static bool begin(int fd, int family, const struct address *target)
{
	int result = sock_connect(fd, family, target);

	return result == 0 || result == -EINPROGRESS;
}

static bool would_seem_local(const struct listener *listener, int family)
{
	struct in6_addr source;

	if (family == AF_INET ||
	    (!listener->inside.udp && listener->container->state->names_callers))
		return false;
	source = find_host_address(listener->container->context, family);
	return ip_is_loopback(&source);
}

/* Many a host has no IPv6 address but ::1, and many a server has a listener for each family. */
static bool find_target(const struct listener *listener, int family, bool from_loopback,
			struct address *target)
{
	const GPtrArray *group = listeners_on(listener->container, listener->inside.address.port);

	if (!binding_takes_family(&listener->host, family))
		family = family == AF_INET ? AF_INET6 : AF_INET;
	if (from_loopback || !would_seem_local(listener, family))
		return publish_reach(listener, family, target);
	for (guint i = 0; i < group->len; i++) {
		const struct listener *other = group->pdata[i];

		if (other->switched && other->listening &&
		    other->inside.udp == listener->inside.udp &&
		    publish_reach(other, AF_INET, target))
			return true;
	}
	return false;
}

int dial_on_host(const struct listener *listener, const struct address *dialled,
		 const struct address *caller)
{
	struct b4ns_container *container = listener->container;
	bool from_loopback = ip_is_loopback(&caller->ip);
	struct address source, target;
	struct record *record;
	auto_fd fd = -1;
	int family;

	if (!find_target(listener, ip_family(&dialled->ip), from_loopback, &target))
		return -ENETUNREACH;
	family = ip_family(&target.ip);
	fd = sock_make(family, binding_protocol(&listener->inside));
	if (fd < 0)
		return fd;
	steer_exempt(fd);
	if (publish_bind_source(container, fd, family, &target, from_loopback) < 0)
		return -ECONNREFUSED;
	/* A UDP server on every address answers from the one that it is sending to. */
	if (listener->inside.udp && ip_is_any(&listener->host.address.ip) &&
	    sock_get_local(fd, &source) && !ip_is_any(&source.ip) && !ip_is_loopback(&source.ip))
		target.ip = source.ip;
	if (!begin(fd, family, &target))
		return -ECONNREFUSED;
	record = listener->inside.udp || !container->state->names_callers ?
			 NULL :
			 records_ensure(container->records, fd, sock_get_u64(fd, SO_COOKIE));
	if (record) {
		record->flags = RECORD_INSIDE;
		record->local = *caller;
		record->peer = *dialled;
	}
	return fd_steal(&fd);
}

static bool change_routes(struct network *network, union netlink_request *request)
{
	struct routes *routes = network_get_routes(network);
	int result = routes ? routes_change(routes, request) : -ENETDOWN;

	return result == 0 || result == -EEXIST;
}

/* For one address in the kernel's local table, or for any in ours. */
static bool add_local_route(struct b4ns_container *container, const struct in6_addr *ip)
{
	struct network *network = container->network;
	int family = ip_family(ip);
	struct in6_addr own = network_own_address(network, family);
	union netlink_request request;
	struct rtmsg *header = netlink_begin(
		&request, RTM_NEWROUTE, NLM_F_ACK | NLM_F_CREATE | NLM_F_EXCL, sizeof(*header));

	*header = (struct rtmsg){ (unsigned char)family, .rtm_table = OUR_TABLE,
				  .rtm_protocol = OUR_ROUTE_PROTOCOL, .rtm_scope = RT_SCOPE_HOST,
				  .rtm_type = RTN_LOCAL };
	if (!ip_is_any(ip)) {
		header->rtm_dst_len = family == AF_INET ? 32 : 128;
		header->rtm_table = RT_TABLE_LOCAL;
		netlink_put_ip(&request, RTA_DST, ip);
	}
	netlink_put_ip(&request, RTA_PREFSRC, &own); /* which a server then answers from */
	/* A server that is bound to the uplink finds only routes that name it. */
	mnl_attr_put_u32(&request.header, RTA_OIF,
			 ip_is_loopback(&own) ? LOOPBACK_IFINDEX :
						(uint32_t)container->state->uplink.ifindex);
	return change_routes(network, &request);
}

static bool make_local(struct b4ns_container *container, const struct in6_addr *ip)
{
	return network_route(container->network, ip).kind == ROUTE_LOCAL ||
	       add_local_route(container, ip);
}

/*
 * Some servers trust every address of their own machine, as BIND does. So we call from a dummy
 * address (for IPv4, that of RFC 7600). No link has it: only a route brings the replies back.
 */
static struct in6_addr dummy_address(int family)
{
	static const uint8_t dummy4[] = { 192, 0, 0, 8 };
	static const uint8_t dummy6[] = { 0xfd, 0xb4, 0xb4, 0xb4, [15] = 8 };

	return ip_from_bytes(family, family == AF_INET ? dummy4 : dummy6);
}

bool dial_prepare_dummy(struct b4ns_container *container, int family)
{
	struct in6_addr dummy = dummy_address(family);

	return make_local(container, &dummy);
}

int dial_open(struct b4ns_container *container, const struct address *target, bool udp)
{
	int family = ip_family(&target->ip);
	struct in6_addr dummy = dummy_address(family);
	auto_fd fd =
		network_make_caller(container->network, family, udp ? IPPROTO_UDP : IPPROTO_TCP);

	/* One from across the veth has the engine's address. */
	if (fd < 0 || sock_get_u64(fd, SO_NETNS_COOKIE) != network_get_cookie(container->network))
		return fd_steal(&fd);
	sock_set_int(fd, IPPROTO_IP, IP_FREEBIND, 1);
	if (!dial_prepare_dummy(container, family) || sock_bind_ip(fd, family, &dummy) < 0)
		return -EADDRNOTAVAIL;
	return fd_steal(&fd);
}

/* Brings back to us what the server sends to our source ports, whatever the address. */
static bool add_return_rule(struct b4ns_container *container, const struct address *target,
			    int protocol)
{
	struct fib_rule_port_range server = { target->port, target->port };
	struct fib_rule_port_range ours = { FIRST_SOURCE_PORT, LAST_SOURCE_PORT };
	struct in6_addr any = ip_any(ip_family(&target->ip));
	union netlink_request request;
	struct fib_rule_hdr *header = netlink_begin(
		&request, RTM_NEWRULE, NLM_F_ACK | NLM_F_CREATE | NLM_F_EXCL, sizeof(*header));

	*header = (struct fib_rule_hdr){ (uint8_t)ip_family(&any), .table = OUR_TABLE,
					 .action = FR_ACT_TO_TBL };
	mnl_attr_put_u32(&request.header, FRA_PRIORITY, 0);
	mnl_attr_put_u8(&request.header, FRA_PROTOCOL, OUR_ROUTE_PROTOCOL);
	mnl_attr_put_u8(&request.header, FRA_IP_PROTO, (uint8_t)protocol);
	mnl_attr_put(&request.header, FRA_SPORT_RANGE, sizeof(server), &server);
	mnl_attr_put(&request.header, FRA_DPORT_RANGE, sizeof(ours), &ours);
	return add_local_route(container, &any) && change_routes(container->network, &request);
}

/*
 * Our own packets pass the container's rules too, and an allow list knows only the client. Without
 * the traps for ports, this is also the only way to show a server its client.
 */
int dial_open_as_client(struct b4ns_container *container, const struct address *target,
			const struct address *caller, bool udp)
{
	int family = ip_family(&target->ip), protocol = udp ? IPPROTO_UDP : IPPROTO_TCP;
	struct address source = { caller->ip, FIRST_SOURCE_PORT };
	auto_fd fd = -1;

	if (!(network_is_filtered(container->network) ||
	      (!udp && config_choice(container->config, CHOICE_NO_PORTS))) ||
	    network_is_limited(container->network) || ip_family(&caller->ip) != family ||
	    !ip_is_routable(&caller->ip) || !add_return_rule(container, target, protocol))
		return -EADDRNOTAVAIL;
	fd = network_make_socket(container->network, family, protocol);
	if (sock_set_int(fd, IPPROTO_IP, IP_TRANSPARENT, 1) < 0)
		return -EADDRNOTAVAIL;
	while (source.port <= LAST_SOURCE_PORT && sock_bind(fd, family, &source) < 0)
		source.port++;
	return source.port <= LAST_SOURCE_PORT ? fd_steal(&fd) : -EADDRINUSE;
}

bool dial_is_ours(struct b4ns_container *container, const struct address *source)
{
	struct in6_addr dummy = dummy_address(ip_family(&source->ip));

	return ip_equal(&source->ip, &dummy) ||
	       (source->port >= FIRST_SOURCE_PORT && source->port <= LAST_SOURCE_PORT &&
		network_is_filtered(container->network));
}

/* Many a container has no address of IPv6, and many a listener takes both families. */
bool dial_find_target(struct b4ns_container *container, const struct address *dialled, bool udp,
		      struct address *target)
{
	const struct listener *listener;

	*target = *dialled;
	if (!publish_is_made_up(container, &dialled->ip))
		return ip_is_loopback(&dialled->ip) ||
		       network_route(container->network, &dialled->ip).kind == ROUTE_LOCAL;
	listener = listeners_find_taking(container, dialled, udp);
	target->ip = network_own_address(container->network, AF_INET);
	if (listener && !ip_is_loopback(&target->ip) && binding_takes(&listener->inside, target))
		return true;
	/* A UDP server would answer from another address. */
	*target = *dialled;
	return !udp && make_local(container, &target->ip);
}

int dial_in_container(struct b4ns_container *container, const struct address *dialled,
		      const struct address *caller, bool udp)
{
	struct address target;
	auto_fd fd = -1;

	if (!dial_find_target(container, dialled, udp, &target))
		return -ENETUNREACH;
	fd = dial_open_as_client(container, &target, caller, udp);
	if (fd < 0)
		fd = dial_open(container, &target, udp);
	return fd < 0 || begin(fd, ip_family(&target.ip), &target) ? fd_steal(&fd) : -ECONNREFUSED;
}
