/*
 * Connects a socket of ours to a listener of the program's. Servers let localhost in without a
 * password, so a caller that did not come by the container's loopback must never seem to.
 */
#include "ports/dial.h"

#include <ifaddrs.h>

#include "model/config.h"
#include "network/network.h"
#include "network/routes.h"
#include "ports/steer.h"
#include "sockets/records.h"
#include "sys/fd.h"
#include "sys/kernel.h"

bool publish_lacks_accept_trap(const struct b4ns_container *container)
{
	return container->state->nerdctl || container->state->has_pinned;
}

/*
 * A reverse proxy on the host brings the whole internet. So a client on the host gets the address
 * that the engine's own forwarder would have. Under pasta the container has the host's address.
 */
struct in6_addr publish_name_client(struct b4ns_container *container, const struct in6_addr *real)
{
	/* For a container with no route; the first is by RFC 7335. */
	static const uint8_t reserved4[] = { 192, 0, 0, 1 };
	static const uint8_t reserved6[] = { 0xfd, 0xb4, 0xb4, 0xb4, [15] = 1 };
	int family = ip_family(real);
	const struct route *route = uplink_default(&container->state->uplink, family);
	struct in6_addr own = network_own_address(container->network, family);

	if (!ip_is_loopback(real) && !ip_equal(real, &own))
		return *real;
	if (config_choice(container->config, CHOICE_HOST_CLIENTS) != HOST_CLIENTS_CONTAINER &&
	    ip_is_routable(&route->gateway))
		return route->gateway;
	if (route->kind && ip_is_routable(&route->source))
		return route->source;
	return ip_from_bytes(family, family == AF_INET ? reserved4 : reserved6);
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
	struct ifaddrs *all = NULL;
	struct address address;

	if (route.kind && ip_is_routable(&route.source))
		return route.source;
	getifaddrs(&all);
	for (const struct ifaddrs *item = all; item && ip_is_loopback(&found);
	     item = item->ifa_next)
		if (item->ifa_addr && item->ifa_addr->sa_family == family &&
		    address_from_sockaddr(item->ifa_addr, sizeof(struct sockaddr_in6), &address) &&
		    ip_is_routable(&address.ip))
			found = address.ip;
	freeifaddrs(all);
	if (family == AF_INET && ip_is_loopback(&found))
		found.s6_addr[15] = 2;
	return found;
}

/* A UDP server sees this very address, and so does a TCP server whose accept is not trapped. */
int publish_bind_source(struct b4ns_container *container, int fd, int family,
			const struct address *target, bool from_loopback)
{
	int target_family = ip_family(&target->ip);
	struct in6_addr source = from_loopback ?
					 ip_loopback(target_family) :
					 find_host_address(container->context, target_family);

	if (ip_is_loopback(&source) && publish_lacks_accept_trap(container))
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

static bool sees_real_source(const struct listener *listener)
{
	return listener->inside.udp || publish_lacks_accept_trap(listener->container);
}

static bool would_seem_local(const struct listener *listener, int family)
{
	struct in6_addr source;

	if (family == AF_INET || !sees_real_source(listener))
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
	record = listener->inside.udp ?
			 NULL :
			 records_ensure(container->records, fd, sock_get_u64(fd, SO_COOKIE));
	if (record) {
		record->flags = RECORD_INSIDE;
		record->local = *caller;
		record->peer = *dialled;
		records_add_caller(container->records, record, fd);
	}
	return fd_steal(&fd);
}

static bool add_local_route(struct network *network, const struct in6_addr *ip)
{
	struct routes *routes = network_get_routes(network);
	struct in6_addr own = network_own_address(network, ip_family(ip));
	union netlink_request request;
	struct rtmsg *header = netlink_begin(
		&request, RTM_NEWROUTE, NLM_F_ACK | NLM_F_CREATE | NLM_F_EXCL, sizeof(*header));
	int result;

	*header = (struct rtmsg){ (unsigned char)ip_family(ip), ip_family(ip) == AF_INET ? 32 : 128,
				  .rtm_table = RT_TABLE_LOCAL,	.rtm_protocol = RTPROT_STATIC,
				  .rtm_scope = RT_SCOPE_HOST,	.rtm_type = RTN_LOCAL };
	netlink_put_ip(&request, RTA_DST, ip);
	netlink_put_ip(&request, RTA_PREFSRC, &own); /* which a server then answers from */
	mnl_attr_put_u32(&request.header, RTA_OIF, LOOPBACK_IFINDEX);
	result = routes ? routes_change(routes, &request) : -ENETDOWN;
	return result == 0 || result == -EEXIST;
}

/*
 * Some servers trust every address of their own machine, as BIND does. Where we cannot name the
 * real client, the relay calls from a dummy address (for IPv4, that of RFC 7600). No link has it:
 * only a route brings the replies back.
 */
static bool bind_dummy_source(struct network *network, int fd, int family)
{
	static const uint8_t dummy4[] = { 192, 0, 0, 8 };
	static const uint8_t dummy6[] = { 0xfd, 0xb4, 0xb4, 0xb4, [15] = 8 };
	struct in6_addr dummy = ip_from_bytes(family, family == AF_INET ? dummy4 : dummy6);

	sock_set_int(fd, IPPROTO_IP, IP_FREEBIND, 1);
	return (network_route(network, &dummy).kind == ROUTE_LOCAL ||
		add_local_route(network, &dummy)) &&
	       sock_bind_ip(fd, family, &dummy) == 0;
}

int dial_in_container(const struct listener *listener, int family)
{
	struct b4ns_container *container = listener->container;
	struct address target = listener->inside.address;
	auto_fd fd = -1;

	if (ip_is_any(&target.ip))
		target.ip = network_own_address(container->network, family);
	/* Another family is better than arriving as localhost. */
	if (ip_is_loopback(&target.ip) && binding_takes_family(&listener->inside, AF_INET))
		target.ip = network_own_address(container->network, AF_INET);
	if (ip_is_loopback(&target.ip))
		return -ENETUNREACH;
	fd = network_make_caller(container->network, ip_family(&target.ip),
				 binding_protocol(&listener->inside));
	if (fd < 0)
		return fd;
	if (sees_real_source(listener) &&
	    sock_get_u64(fd, SO_NETNS_COOKIE) == network_get_cookie(container->network) &&
	    !bind_dummy_source(container->network, fd, ip_family(&target.ip)))
		return -EADDRNOTAVAIL;
	return begin(fd, ip_family(&target.ip), &target) ? fd_steal(&fd) : -ECONNREFUSED;
}
