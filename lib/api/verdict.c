/* Verdicts that the embedder asks for, or sends elsewhere. */
#include <errno.h>

#include "api/life.h"
#include "network/network.h"
#include "network/routes.h"
#include "policy/rewrite.h"
#include "verdict/choose.h"

static bool host_has_route(const struct b4ns_container *container, const struct address *target)
{
	return routes_lookup(container->context->routes, &target->ip).kind != ROUTE_NONE;
}

int b4ns_container_get_verdict(struct b4ns_container *container, const struct sockaddr *destination,
			       socklen_t length, struct b4ns_verdict **verdict)
{
	auto_unlock lock = NULL;
	const struct rewrite *service;
	struct b4ns_verdict *made;
	struct address address;
	int result;

	if (!address_from_sockaddr(destination, length, &address))
		return -EINVAL;
	result = life_enter(container, &lock);
	if (result < 0)
		return result;
	network_open_through_any(container->network);
	*verdict = made = g_new(struct b4ns_verdict, 1);
	verdict_init(made, container, &address, false);
	service = made->rewrite;
	if (service && !service->path)
		verdict_aim(made, &service->backends[service->next % service->count]);
	/* A real connect finds this out by trying. */
	if (made->action == B4NS_ACTION_SWITCH && !host_has_route(container, &made->target)) {
		made->action = B4NS_ACTION_KEEP;
		made->reason = B4NS_REASON_NO_HOST_ROUTE;
	}
	return 0;
}

int b4ns_verdict_redirect(struct b4ns_verdict *verdict, const struct sockaddr *target,
			  socklen_t length)
{
	struct address address;

	if (!address_from_sockaddr(target, length, &address) || ip_is_any(&address.ip))
		return -EINVAL;
	if (ip_family(&address.ip) != ip_family(&verdict->destination.ip))
		return -EAFNOSUPPORT;
	if (!host_has_route(verdict->container, &address))
		return -ENETUNREACH;
	verdict_overrule(verdict, B4NS_ACTION_SWITCH);
	verdict->target = address;
	verdict->exclusive = !address_equal(&address, &verdict->destination);
	return 0;
}
