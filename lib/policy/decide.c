/*
 * Whether a connection may be switched: only if the container would send it out through its
 * uplink, where a host socket would take it on anyway.
 */
#include "policy/decide.h"

#include <glib.h>

const struct route *uplink_default(const struct uplink *uplink, int family)
{
	return family == AF_INET ? &uplink->default4 : &uplink->default6;
}

enum b4ns_reason decide_hop(const struct hop *hop, const struct in6_addr *ip)
{
	const struct uplink *uplink = &hop->uplink;
	const struct in6_addr *gateway;

	if (hop->route.kind == ROUTE_LOCAL)
		return B4NS_REASON_LOCAL;
	if (hop->route.kind == ROUTE_NONE || hop->route.ifindex != uplink->ifindex)
		return B4NS_REASON_NO_UPLINK;

	gateway = &uplink_default(uplink, ip_family(ip))->gateway;
	/* pasta copies the host's subnet, so there the neighbours are the host's. */
	if (hop->route.kind == ROUTE_ON_LINK)
		return uplink->is_tap && hop->mirrors_host &&
				       (hop->gateway_is_real || !ip_equal(ip, gateway)) ?
			       B4NS_REASON_NONE :
			       B4NS_REASON_LOCAL;
	/* On a bridge, another gateway is a sibling: a router or a VPN. */
	if (!uplink->is_tap && !ip_equal(&hop->route.gateway, gateway))
		return B4NS_REASON_NO_UPLINK;
	return B4NS_REASON_NONE;
}

enum b4ns_reason decide_outbound(const struct facts *facts)
{
	enum b4ns_reason reason;

	if (!ip_is_routable(&facts->destination.ip) || !facts->destination.port)
		return B4NS_REASON_LOCAL;
	reason = decide_hop(&facts->inside, &facts->destination.ip);
	if (reason)
		return reason;
	if (facts->engine == B4NS_REASON_LOCAL)
		return B4NS_REASON_LOCAL;
	if (facts->ignored)
		return B4NS_REASON_IGNORED;
	return facts->filtered ? facts->filtered : facts->engine;
}

const char *b4ns_reason_describe(enum b4ns_reason reason)
{
	static const char *const phrases[] = {
		[B4NS_REASON_NONE] = "it is switched",
		[B4NS_REASON_LOCAL] = "the address is in the container's own network",
		[B4NS_REASON_NO_UPLINK] = "the container has no route to it through an uplink",
		[B4NS_REASON_NO_HOST_ROUTE] = "the host has no route to it",
		[B4NS_REASON_IGNORED] = "the configuration says so",
		[B4NS_REASON_FIREWALL] = "the container has firewall or routing rules of its own",
		[B4NS_REASON_NAMESPACE] = "the socket is of another network namespace",
		[B4NS_REASON_OPTION] = "the socket has an option that a host socket cannot take",
		[B4NS_REASON_SOURCE] = "the socket is bound to a port or address of its choice",
		[B4NS_REASON_SHARED] = "another process has a copy of the socket",
		[B4NS_REASON_EPOLL] = "the socket's epoll registration cannot be carried over",
		[B4NS_REASON_PORT_TAKEN] = "the host port went to another listener",
		[B4NS_REASON_NO_ACCESS] = "the supervisor may not inspect the process",
		[B4NS_REASON_RESOURCES] = "the supervisor is at a limit or out of descriptors",
		[B4NS_REASON_NOT_PUBLISHED] = "the port is not published through bypass4netns",
		[B4NS_REASON_PUBLISHED_LATE] =
			"the server's accept is not trapped, or began before the port was published",
		[B4NS_REASON_UNPROVEN] =
			"no probe has shown that the network lets the container reach it",
		[B4NS_REASON_ENGINE_OPTION] =
			"the network stack is unknown, or was told to send this traffic another way",
		[B4NS_REASON_ENGINE_FIREWALL] =
			"the engine's network namespace has firewall or NAT rules that may apply",
		[B4NS_REASON_TRAFFIC_CONTROL] =
			"the container's link has a rate limit or a filter (tc)",
		[B4NS_REASON_LANDLOCK] = "the program may have Landlock rules for its network",
		[B4NS_REASON_TUNNEL] =
			"the ordinary way to the other node may be an encrypting tunnel",
		[B4NS_REASON_LABEL] =
			"SELinux does not let us make a socket with the program's label",
		[B4NS_REASON_COSTLY] =
			"the program has so many descriptors that switching would slow it down",
	};

	return (size_t)reason < G_N_ELEMENTS(phrases) ? phrases[reason] : NULL;
}
