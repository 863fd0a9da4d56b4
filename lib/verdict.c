/* Gathers the facts about a destination for policy/, and holds the answer. */
#include "verdict.h"

#include "config.h"
#include "container.h"
#include "context.h"
#include "fd.h"
#include "network/engine.h"
#include "network/network.h"
#include "network/routes.h"
#include "network/standalone.h"
#include "peers/directory.h"
#include "peers/peer.h"
#include "peers/publish.h"
#include "policy/rewrite.h"

static void compare_with_host(struct b4ns_container *container, struct hop *hop)
{
	hop->mirrors_host =
		hop->route.kind == ROUTE_ON_LINK &&
		routes_lookup(container->context->routes, &hop->route.source).kind == ROUTE_LOCAL;
	hop->gateway_is_real = hop->mirrors_host && network_has_real_gateway(container->network);
}

static struct facts gather(struct b4ns_container *container, const struct address *destination)
{
	struct facts facts = { *destination, .inside.uplink = container->state->uplink };
	struct engine *engine;

	if (!ip_is_routable(&destination->ip))
		return facts;
	facts.inside.route = network_route(container->network, &destination->ip);
	if (facts.inside.route.kind == ROUTE_NONE || facts.inside.route.kind == ROUTE_LOCAL)
		return facts;
	compare_with_host(container, &facts.inside);
	engine = facts.inside.route.kind == ROUTE_GATEWAY ? network_get_engine(container->network) :
							    NULL;
	if (engine) {
		facts.has_engine = true;
		facts.engine = engine_hop(engine, &destination->ip);
		compare_with_host(container, &facts.engine);
	}
	facts.ignored = config_ignores(container->config, &destination->ip);
	facts.filtered = network_is_filtered(container->network);
	facts.outside = routes_lookup(container->context->routes, &destination->ip);
	return facts;
}

/* To dial "any address" is to dial loopback. */
static struct address as_meant(const struct address *dialled)
{
	struct address meant = *dialled;

	if (ip_is_any(&meant.ip))
		meant.ip = ip_loopback(ip_family(&meant.ip));
	return meant;
}

static bool is_own(struct b4ns_container *container, const struct in6_addr *ip)
{
	return ip_is_loopback(ip) ||
	       (ip_is_routable(ip) && network_route(container->network, ip).kind == ROUTE_LOCAL);
}

static void redirect_inside(struct b4ns_verdict *verdict, const struct address *meant)
{
	if (!publish_redirect(verdict->container, meant, &verdict->target))
		return;
	verdict->destination = as_meant(&verdict->destination);
	verdict->source =
		ip_is_loopback(&meant->ip) ? ip_loopback(ip_family(&meant->ip)) : meant->ip;
	verdict->reason = B4NS_REASON_NONE;
	verdict->ifindex = 0;
	verdict->inside = true;
}

/* Resolvers check who answers, so the address is not rewritten: the container has the host's. */
static bool is_hosts_resolver(const struct b4ns_verdict *verdict, const struct address *address)
{
	enum { DNS_PORT = 53 };
	struct b4ns_container *container = verdict->container;

	return container->state->standalone && address->port == DNS_PORT &&
	       !ip_is_routable(&address->ip) && (verdict->udp || container_is_strict(container)) &&
	       standalone_is_resolver(container->context, &address->ip) &&
	       !listeners_refresh(container, DNS_PORT) && !network_is_filtered(container->network);
}

void verdict_aim(struct b4ns_verdict *verdict, const struct address *address)
{
	struct facts facts = gather(verdict->container, address);
	struct address meant = as_meant(address);
	enum route_kind kind = facts.inside.route.kind;

	verdict->reason = decide_outbound(&facts);
	verdict->ordinary = verdict->target = *address;
	verdict->source = facts.inside.route.source;
	verdict->ifindex = facts.outside.ifindex;
	verdict->inside = verdict->sibling = false;
	if (is_hosts_resolver(verdict, address)) {
		verdict->reason = B4NS_REASON_NONE;
		verdict->source = ip_is_loopback(&address->ip) ?
					  ip_loopback(ip_family(&address->ip)) :
					  ip_any(ip_family(&address->ip));
		verdict->ifindex =
			ip_is_loopback(&address->ip) ?
				0 :
				routes_lookup(verdict->container->context->routes, &address->ip)
					.ifindex;
	} else if (!verdict->udp && (ip_is_loopback(&meant.ip) || kind == ROUTE_LOCAL)) {
		redirect_inside(verdict, &meant);
	} else if (!verdict->udp && kind != ROUTE_NONE) {
		peer_redirect(verdict);
	}
	verdict->action = verdict->reason ? B4NS_ACTION_KEEP : B4NS_ACTION_SWITCH;
}

bool verdict_is_denied(struct b4ns_container *container, const struct address *destination)
{
	struct address meant = as_meant(destination);

	return config_can_refuse(container->config) &&
	       config_denies(container->config, &meant, is_own(container, &meant.ip));
}

void verdict_init(struct b4ns_verdict *verdict, struct b4ns_container *container,
		  const struct address *destination, bool udp)
{
	struct rewrite *rewrite = udp ? NULL : config_rewrite(container->config, destination);

	*verdict = (struct b4ns_verdict){ container, .destination = *destination,
					  .ordinary = *destination, .udp = udp, .supplied = -1 };
	if (!udp && verdict_is_denied(container, destination)) {
		b4ns_verdict_refuse(verdict, EACCES);
		return;
	}
	if (!udp && !rewrite)
		rewrite = directory_get_service(container->context->directory, destination);
	if (rewrite && rewrite->path) {
		b4ns_verdict_supply(verdict, -1);
		verdict->source = ip_any(ip_family(&destination->ip));
	} else if (!rewrite) {
		verdict_aim(verdict, destination);
	}
	verdict->rewrite = rewrite;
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
	const struct rewrite *service;
	struct address address;

	if (!address_from_sockaddr(destination, length, &address))
		return -EINVAL;
	if (!container->config)
		return -ESRCH;
	network_open_through_any(container->network);
	*verdict = g_new(struct b4ns_verdict, 1);
	verdict_init(*verdict, container, &address, false);
	service = (*verdict)->rewrite;
	if (service && !service->path)
		verdict_aim(*verdict, &service->backends[service->turn % service->count]);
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
	verdict->ordinary = verdict->target = verdict->destination;
	verdict->inside = verdict->sibling = false;
	verdict->exclusive = action == B4NS_ACTION_SUPPLY;
	verdict->rewrite = NULL;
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
	verdict->exclusive = !address_equal(&address, &verdict->destination);
	verdict->ifindex = route.ifindex == LOOPBACK_IFINDEX ? 0 : route.ifindex;
	return 0;
}

void b4ns_verdict_supply(struct b4ns_verdict *verdict, int fd)
{
	overrule(verdict, B4NS_ACTION_SUPPLY);
	verdict->supplied = fd;
}
