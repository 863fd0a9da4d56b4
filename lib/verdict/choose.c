/* Gathers the facts about a destination for policy/, and holds the answer. */
#include "verdict/choose.h"

#include "enforce/enforce.h"
#include "model/config.h"
#include "model/container.h"
#include "model/extras.h"
#include "network/network.h"
#include "policy/rewrite.h"
#include "ports/publish.h"
#include "sys/callback.h"

static struct facts gather(struct b4ns_container *container, const struct address *destination,
			   bool udp)
{
	struct facts facts = { *destination };
	struct tuple flow = { *destination, .udp = udp };

	if (!ip_is_routable(&destination->ip))
		return facts;
	facts.inside = network_hop(container->network, &destination->ip);
	if (decide_hop(&facts.inside, &destination->ip))
		return facts;
	flow.local.ip = facts.inside.route.source;
	facts.engine = network_ask_engine(container->network, &flow);
	facts.ignored = config_ignores(container->config, &destination->ip);
	facts.filtered = network_why_filtered(container->network);
	return facts;
}

static void redirect_inside(struct b4ns_verdict *verdict, const struct address *meant)
{
	if (!publish_redirect(verdict->container, meant, &verdict->target))
		return;
	verdict->destination = verdict_as_meant(&verdict->destination);
	verdict->source =
		ip_is_loopback(&meant->ip) ? ip_loopback(ip_family(&meant->ip)) : meant->ip;
	verdict->reason = B4NS_REASON_NONE;

	verdict->inside = true;
}

/* Resolvers check who answers, so the address is not rewritten: the container has the host's. */
static bool is_hosts_resolver(const struct b4ns_verdict *verdict, const struct address *address)
{
	struct b4ns_container *container = verdict->container;

	return container->state->standalone && address->port == DNS_PORT &&
	       !ip_is_routable(&address->ip) && EXTRA_ASK(is_resolver, container, &address->ip) &&
	       !listeners_refresh(container, DNS_PORT) && !network_is_filtered(container->network);
}

void verdict_aim(struct b4ns_verdict *verdict, const struct address *address)
{
	struct facts facts = gather(verdict->container, address, verdict->udp);
	struct address meant = verdict_as_meant(address);
	enum route_kind kind = facts.inside.route.kind;

	verdict->reason = decide_outbound(&facts);
	verdict->ordinary = verdict->target = *address;
	verdict->source = facts.inside.route.source;

	verdict->inside = verdict->sibling = false;
	if (is_hosts_resolver(verdict, address)) {
		verdict->reason = B4NS_REASON_NONE;
		verdict->source = ip_is_loopback(&address->ip) ?
					  ip_loopback(ip_family(&address->ip)) :
					  ip_any(ip_family(&address->ip));

	} else if (!verdict->udp && (ip_is_loopback(&meant.ip) || kind == ROUTE_LOCAL)) {
		redirect_inside(verdict, &meant);
	} else if (!verdict->udp && kind != ROUTE_NONE) {
		(void)EXTRA_ASK(aim_at_peer, verdict);
	}
	verdict->action = verdict->reason ? B4NS_ACTION_KEEP : B4NS_ACTION_SWITCH;
}

bool verdict_apply_rules(struct b4ns_verdict *verdict)
{
	struct address meant = verdict_as_meant(&verdict->destination);
	const struct rule *denial = enforce_find_denial(verdict->container, &meant);

	if (!denial && !verdict->container->lacks_rules)
		return false;
	b4ns_verdict_refuse(verdict, EACCES);
	verdict->denial = denial;
	return true;
}

void verdict_init(struct b4ns_verdict *verdict, struct b4ns_container *container,
		  const struct address *destination, bool udp)
{
	struct rewrite *rewrite;

	*verdict = (struct b4ns_verdict){ container, .destination = *destination,
					  .ordinary = *destination, .udp = udp, .supplied = -1 };
	if (!udp && verdict_apply_rules(verdict))
		return;
	rewrite = udp ? NULL : config_rewrite(container->config, destination);
	if (!udp && !rewrite)
		rewrite = EXTRA_ASK(find_service, container->context, destination);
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
	struct policy policy = config_policy(verdict->container->config);

	if (policy.decide)
		CALL_BACK(policy.decide(verdict->container, verdict, policy.data));
}
