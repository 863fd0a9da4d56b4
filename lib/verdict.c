/* Gathers the facts about a destination for policy/, and holds the answer. */
#include "verdict.h"

#include "config.h"
#include "container.h"
#include "context.h"
#include "fd.h"
#include "network/network.h"
#include "network/routes.h"
#include "peers/publish.h"

static struct facts gather(struct b4ns_container *container, const struct address *destination)
{
	struct routes *host = container->context->routes;
	struct facts facts = { .destination = *destination, .uplink = container->state->uplink };

	if (!ip_is_routable(&destination->ip))
		return facts;
	facts.inside = network_route(container->network, &destination->ip);
	if (facts.inside.kind == ROUTE_NONE || facts.inside.kind == ROUTE_LOCAL)
		return facts;
	facts.ignored = config_ignores(container->config, &destination->ip);
	facts.filtered = network_is_filtered(container->network);
	facts.mirrors_host = facts.inside.kind == ROUTE_ON_LINK &&
			     routes_lookup(host, &facts.inside.source).kind == ROUTE_LOCAL;
	facts.gateway_is_real = facts.mirrors_host && network_has_real_gateway(container->network);
	facts.outside = routes_lookup(host, &destination->ip);
	return facts;
}

void verdict_init(struct b4ns_verdict *verdict, struct b4ns_container *container,
		  const struct address *destination)
{
	struct facts facts = gather(container, destination);
	struct address dialled = *destination;

	*verdict = (struct b4ns_verdict){ .container = container,
					  .reason = decide_outbound(&facts),
					  .destination = *destination,
					  .target = *destination,
					  .source = facts.inside.source,
					  .ifindex = facts.outside.ifindex,
					  .supplied = -1 };
	/* To dial "any address" is to dial loopback. */
	if (ip_is_any(&dialled.ip))
		dialled.ip = ip_loopback(ip_family(&dialled.ip));
	if ((ip_is_loopback(&dialled.ip) ||
	     (facts.inside.kind == ROUTE_LOCAL && ip_is_routable(&dialled.ip))) &&
	    publish_redirect(container, &dialled, &verdict->target)) {
		verdict->destination = dialled;
		verdict->source = ip_is_loopback(&dialled.ip) ?
					  ip_loopback(ip_family(&dialled.ip)) :
					  dialled.ip;
		verdict->reason = B4NS_REASON_NONE;
		verdict->ifindex = 0;
		verdict->inside = true;
	}
	verdict->action = verdict->reason ? B4NS_ACTION_KEEP : B4NS_ACTION_SWITCH;
}

void verdict_consult(struct b4ns_verdict *verdict)
{
	const struct b4ns_config *config = config_with_policy(verdict->container->config);

	if (config)
		config->policy(verdict->container, verdict, config->policy_data);
}

void verdict_clear(struct b4ns_verdict *verdict)
{
	fd_clear(&verdict->supplied);
}

int b4ns_container_get_verdict(struct b4ns_container *container, const struct sockaddr *destination,
			       socklen_t length, struct b4ns_verdict **verdict)
{
	struct address address;

	if (!address_from_sockaddr(destination, length, &address))
		return -EINVAL;
	if (!container->config)
		return -ESRCH;
	network_open_through_any(container->network);
	*verdict = g_new(struct b4ns_verdict, 1);
	verdict_init(*verdict, container, &address);
	return 0;
}

void b4ns_verdict_free(struct b4ns_verdict *verdict)
{
	if (verdict)
		verdict_clear(verdict);
	g_free(verdict);
}

enum b4ns_action b4ns_verdict_get_action(const struct b4ns_verdict *verdict)
{
	return verdict->action;
}

enum b4ns_reason b4ns_verdict_get_reason(const struct b4ns_verdict *verdict)
{
	return verdict->reason;
}

socklen_t b4ns_verdict_get_destination(const struct b4ns_verdict *verdict,
				       struct sockaddr_storage *address)
{
	return address_export(&verdict->destination, address);
}

socklen_t b4ns_verdict_get_target(const struct b4ns_verdict *verdict,
				  struct sockaddr_storage *address)
{
	return address_export(&verdict->target, address);
}

static void overrule(struct b4ns_verdict *verdict, enum b4ns_action action)
{
	verdict_clear(verdict);
	verdict->action = action;
	verdict->reason = action == B4NS_ACTION_KEEP ? B4NS_REASON_IGNORED : B4NS_REASON_NONE;
	verdict->target = verdict->destination;
	verdict->inside = false;
}

void b4ns_verdict_keep(struct b4ns_verdict *verdict)
{
	overrule(verdict, B4NS_ACTION_KEEP);
}

void b4ns_verdict_refuse(struct b4ns_verdict *verdict, int error)
{
	enum { LARGEST_ERRNO = 511 }; /* the kernel's own restart codes follow */

	overrule(verdict, B4NS_ACTION_REFUSE);
	verdict->error = error > 0 && error <= LARGEST_ERRNO ? error : EACCES;
}

int b4ns_verdict_redirect(struct b4ns_verdict *verdict, const struct sockaddr *target,
			  socklen_t length)
{
	struct b4ns_container *container = verdict->container;
	struct address address;
	struct route route;

	if (!address_from_sockaddr(target, length, &address) || ip_is_any(&address.ip))
		return -EINVAL;
	if (ip_family(&address.ip) != ip_family(&verdict->destination.ip))
		return -EAFNOSUPPORT;
	route = routes_lookup(container->context->routes, &address.ip);
	if (route.kind == ROUTE_NONE)
		return -ENETUNREACH;
	if (route.ifindex == LOOPBACK_IFINDEX && !container_is_strict(container))
		return -EPERM;
	overrule(verdict, B4NS_ACTION_SWITCH);
	verdict->target = address;
	verdict->ifindex = route.ifindex == LOOPBACK_IFINDEX ? 0 : route.ifindex;
	return 0;
}

void b4ns_verdict_supply(struct b4ns_verdict *verdict, int fd)
{
	overrule(verdict, B4NS_ACTION_SUPPLY);
	verdict->supplied = fd;
}
