/* Makes the socket that takes an outbound one's place: options, pin and virtual names. */
#include "switch/outbound.h"

#include <fcntl.h>

#include "context.h"
#include "fd.h"
#include "network/network.h"
#include "switch/install.h"
#include "switch/options.h"
#include "switch/pin.h"
#include "switch/records.h"

/*
 * A socket keeps its port number through a disconnect, so one without a port has never been used.
 * A port that the program chose must stay taken in the container, and means something to the peer.
 */
static bool may_lose_port(const struct call *call)
{
	if (call->container->state->standalone) /* there is no other way out */
		return true;
	if (sock_is_udp(&call->sock))
		return !call_is_noted(call, RECORD_LISTENER);
	return call_is_noted(call, RECORD_PORT_PICKED);
}

static bool read_source(const struct call *call, const struct b4ns_verdict *verdict,
			struct address *source)
{
	*source = call->sock.local;
	return (!source->port || may_lose_port(call)) &&
	       (ip_is_any(&source->ip) || ip_equal(&source->ip, &verdict->source) ||
		verdict->action == B4NS_ACTION_SUPPLY);
}

static int prepare(struct call *call, const struct b4ns_verdict *verdict, int fresh)
{
	struct b4ns_context *context = call->container->context;
	const char *missed = options_replay(call->container, &call->sock, fresh, &call->untimed);
	int result;

	if (missed) {
		call->untimed = false;
		container_log(call->container, B4NS_LOG_DEBUG, "cannot copy %s", missed);
		return B4NS_REASON_OPTION;
	}
	if (verdict->udp)
		return 0;
	if (verdict->ifindex)
		result = pin_secure(fresh, call->sock.family);
	else
		result = pin_source(context, fresh, call->sock.family, &verdict->target,
				    verdict->inside ? ip_is_loopback(&verdict->source) :
						      !verdict->sibling);
	if (result < 0)
		return B4NS_REASON_RESOURCES;
	options_replay_reuse(call->sock.fd, fresh);
	return 0;
}

static int record_names(struct call *call, const struct b4ns_verdict *verdict, int fresh,
			const struct address *source)
{
	struct b4ns_container *container = call->container;
	bool supplied = verdict->action == B4NS_ACTION_SUPPLY;
	uint64_t cookie = sock_get_u64(fresh, SO_COOKIE);
	struct record *record = records_ensure(container->records, fresh, cookie);

	if (!record)
		return B4NS_REASON_RESOURCES;
	record->flags = RECORD_LOCAL | (verdict->udp ? 0 : RECORD_PEER) |
			(ip_is_any(&source->ip) ? 0 : RECORD_BOUND) |
			(verdict->inside ? RECORD_INSIDE : 0) |
			(verdict->sibling ? RECORD_SIBLING : 0) | (supplied ? RECORD_SUPPLIED : 0) |
			(call->sock.family == AF_INET6 ? RECORD_INET6 : 0);
	if (verdict->inside && sock_get_int(call->sock.fd, IPPROTO_IPV6, IPV6_V6ONLY))
		record->flags |= RECORD_V6ONLY;
	record->peer = verdict->destination;
	record->local = (struct address){ ip_is_any(&source->ip) ? verdict->source : source->ip,
					  source->port };
	if (ip_is_any(&record->local.ip))
		record->local.ip =
			network_own_address(container->network, ip_family(&record->peer.ip));
	if (supplied && !source->port)
		record->local.port =
			(uint16_t)(FIRST_EPHEMERAL + cookie % (LAST_EPHEMERAL - FIRST_EPHEMERAL));
	return 0;
}

static bool is_plain(const struct b4ns_verdict *verdict)
{
	return verdict->action == B4NS_ACTION_SWITCH && verdict->ifindex &&
	       address_equal(&verdict->target, &verdict->destination);
}

int outbound_install(struct call *call, struct b4ns_verdict *verdict)
{
	bool supplied = verdict->action == B4NS_ACTION_SUPPLY;
	auto_fd fresh = -1;
	struct address source;
	uint64_t cookie = 0;
	int result = 0;

	if (!read_source(call, verdict, &source))
		return B4NS_REASON_SOURCE;
	fresh = supplied ? fd_steal(&verdict->supplied) :
			   pin_take(&call->container->context->spare,
				    (struct pin){ call->sock.family, call->sock.protocol,
						  verdict->ifindex },
				    &cookie);
	if (fresh < 0)
		return B4NS_REASON_RESOURCES;
	if (supplied) {
		fcntl(fresh, F_SETFL, O_NONBLOCK);
		options_replay(call->container, &call->sock, fresh, &call->untimed);
	} else {
		result = prepare(call, verdict, fresh);
	}
	if (result == 0 && (!is_plain(verdict) || source.port || !ip_is_any(&source.ip)))
		result = record_names(call, verdict, fresh, &source);
	if (result != 0)
		return result;

	call->container->state->has_unpinned |=
		!verdict->harmless && !verdict->udp && (supplied || !verdict->ifindex);
	call->container->state->has_supplied |= supplied;
	call->container->state->has_datagrams |= verdict->udp;
	result = install_socket(call, &fresh, cookie);
	if (result <= 0 && call->sock.side == SIDE_HOST && !supplied && !verdict->udp &&
	    verdict->ifindex)
		call->task->pinned = call->sock.cookie;
	return result;
}

bool outbound_can_reuse(const struct call *call, const struct b4ns_verdict *verdict)
{
	return is_plain(verdict) && call->sock.cookie == call->task->pinned &&
	       !records_find(call->container->records, call->sock.cookie) &&
	       sock_get_int(call->sock.fd, SOL_SOCKET, SO_BINDTOIFINDEX) == verdict->ifindex;
}
