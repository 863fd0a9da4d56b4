/*
 * What a client of a published port is to the container: its names, and whether the firewalls let
 * it in. Servers let localhost in without a password, so a client that did not come by the
 * container's loopback must never seem to.
 */
#include "ports/outside.h"

#include "model/config.h"
#include "model/event.h"
#include "network/network.h"

enum { MADE_UP_CLIENT = 1, MADE_UP_SERVER = 2 };

/* For a container that has no route. The addresses of IPv4 are by RFC 7335. */
static struct in6_addr make_up(int family, uint8_t last)
{
	const uint8_t reserved4[] = { 192, 0, 0, last };
	const uint8_t reserved6[] = { 0xfd, 0xb4, 0xb4, 0xb4, [15] = last };

	return ip_from_bytes(family, family == AF_INET ? reserved4 : reserved6);
}

/* Just after a restart we may not have seen the namespace yet, and then nothing changes. */
bool publish_is_cut_off(const struct b4ns_container *container)
{
	return network_get_cookie(container->network) && !network_is_connected(container->network);
}

/*
 * A reverse proxy on the host brings the whole internet. So a client on the host gets the address
 * that the engine's own forwarder would have. Under pasta the container has the host's address.
 */
struct in6_addr publish_name_client(struct b4ns_container *container, const struct in6_addr *real)
{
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
	return make_up(family, MADE_UP_CLIENT);
}

struct address publish_arrival(const struct b4ns_container *container, uint16_t container_port,
			       int family)
{
	const GPtrArray *group = listeners_on(container, container_port);
	struct in6_addr own = network_own_address(container->network, family);

	for (guint i = 0; group && i < group->len; i++) {
		const struct listener *listener = group->pdata[i];
		const struct address *bound = &listener->inside.address;

		if ((listener->switched || listener->is_published) && !listener->inside.udp &&
		    !ip_is_any(&bound->ip) && ip_family(&bound->ip) == family)
			return *bound;
	}
	return (struct address){ ip_is_loopback(&own) ? make_up(family, MADE_UP_SERVER) : own,
				 container_port };
}

bool publish_is_made_up(const struct b4ns_container *container, const struct in6_addr *ip)
{
	struct in6_addr own = network_own_address(container->network, ip_family(ip));
	struct in6_addr made_up = make_up(ip_family(ip), MADE_UP_SERVER);

	return ip_is_loopback(&own) && ip_equal(ip, &made_up);
}

uint16_t publish_container_port(const struct b4ns_container *container, const struct address *host)
{
	uint16_t port = config_port_behind(container->config, host);

	return port ? port : listeners_find_withdrawn(container, host);
}

/* A pod's hostPort would have passed the node's rules, which other engines' forwarders do not. */
static bool passes_engine(const struct b4ns_container *container)
{
	return config_choice(container->config, CHOICE_ACCEPT_TRAPS);
}

bool publish_admits(struct b4ns_container *container, const struct tuple *flow,
		    const struct tuple *real)
{
	enum admission admission = network_judge_client(container->network, flow);
	bool *has_refused = &container->listeners->has_refused;
	const char *cause = NULL;
	enum b4ns_log_level level;

	if (admission == ADMIT_UNKNOWN)
		cause = "the container's firewall has rules that may not let it in, and that only the "
			"kernel can judge; let the engine publish this port";
	else if (admission == ADMIT &&
		 (flow->udp || !passes_engine(container) ||
		  network_admits(container->network, &(struct tuple){ real->peer, flow->local },
				 real->local.port)))
		return true;
	else if (admission == ADMIT)
		cause = "the engine's firewall may not let it in";
	/* Each surprise is said once, so that no client can fill the log. */
	level = cause && !*has_refused ? B4NS_LOG_INFO : B4NS_LOG_DEBUG;
	*has_refused |= cause != NULL;
	cause = cause ? cause : "the container's firewall does not let it in";
	container_log(container, level, "refused %s on port %u: %s", ip_format(&real->peer.ip).text,
		      real->local.port, cause);
	event_connection(container,
			 &(struct b4ns_connection){ B4NS_OUTCOME_REFUSED, cause,
						    flow->udp ? IPPROTO_UDP : IPPROTO_TCP,
						    flow->local, flow->peer, true });
	return false;
}

bool publish_carries(struct b4ns_container *container, const struct address *caller,
		     const struct address *dialled)
{
	return !publish_is_cut_off(container) &&
	       network_carries(container->network, &(struct tuple){ *caller, *dialled },
			       passes_engine(container));
}
