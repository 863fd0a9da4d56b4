/*
 * Switches a connection to a container on another node, on a port that nobody has published.
 *
 * The network decides, not we. The program's own socket sends its SYN the ordinary way, past every
 * firewall, load balancer and NAT on both nodes, and we hold back the handshake's last ACK. The
 * connection tracker says where the SYN went, and the overlay's tables say which node that is. We
 * connect a host socket to that node's supervisor, which looks for the half-made connection. If it
 * agrees, we reset that one, and both programs get the host connection. Whatever goes wrong before
 * then, we send the ACK, and the program has the connection that it would have had without us.
 *
 * All that costs more than a short connection through the overlay. So at a high rate, only the
 * first connections of each period are switched.
 */
#include "overlay/dial.h"

#include <fcntl.h>

#include "model/config.h"
#include "model/event.h"
#include "network/network.h"
#include "notify/held.h"
#include "notify/landlock.h"
#include "overlay/serve.h"
#include "sockets/options.h"
#include "sockets/records.h"
#include "sockets/seal.h"
#include "switch/describe.h"
#include "switch/handshake.h"
#include "switch/install.h"
#include "switch/outbound.h"
#include "sys/fd.h"
#include "sys/kernel.h"

enum {
	PATIENCE_US = 100 * 1000,
	ACK_IS_HELD_US = 150 * 1000, /* the kernel sends it by itself after 200 ms */
	PERIOD_US = 200 * 1000,
	ASKED_IN_A_PERIOD = 32,
	REST_AFTER_SILENCE_US = 5 * G_USEC_PER_SEC,
};

enum wait { WAIT_NONE, WAIT_OWN_HANDSHAKE, WAIT_HOST_HANDSHAKE, WAIT_ANSWER };

/* What has become of the connections to one address in this period. */
struct destination {
	struct address dialled; /* first, as the key */
	bool is_ipv4;		/* its listener was, the last time */
	gint64 period_ends;
	unsigned int asked;
};

/* It is kept apart from the call, which a signal may cancel and restart. */
struct dial {
	uint64_t cookie; /* of the program's socket; first, as the key */
	struct dials *dials;
	struct address dialled;
	struct address node, server; /* where the connection ends up */
	struct overlay_key key;
	struct exchange exchange;
	int fd; /* the host socket */
	uint64_t host_cookie;
	bool has_begun; /* the program's socket is connecting */
	bool has_asked, has_changed_port, is_agreed;
	enum wait wait;
	gint64 began;
	struct timer *expiry;
};

struct dials {
	struct b4ns_container *container;
	GHashTable *open, *destinations; /* sets */
};

static void dial_free(void *data)
{
	struct dial *dial = data;

	timer_cancel(&dial->expiry);
	if (dial->fd >= 0)
		sock_disconnect(dial->fd);
	fd_clear(&dial->fd);
	g_free(dial);
}

struct dials *dials_new(struct b4ns_container *container)
{
	struct dials *dials = g_new(struct dials, 1);

	*dials = (struct dials){
		container, g_hash_table_new_full(g_int64_hash, g_int64_equal, dial_free, NULL),
		g_hash_table_new_full(address_key_hash, address_key_equal, g_free, NULL)
	};
	return dials;
}

void dials_free(struct dials *dials)
{
	g_hash_table_unref(dials->open);
	g_hash_table_unref(dials->destinations);
	g_free(dials);
}

static struct destination *get_destination(struct dials *dials, const struct address *dialled)
{
	struct destination *destination = g_hash_table_lookup(dials->destinations, dialled);
	gint64 now = g_get_monotonic_time();

	if (!destination) {
		if (g_hash_table_size(dials->destinations) >= MAX_PROBES)
			g_hash_table_remove_all(dials->destinations);
		destination = g_new(struct destination, 1);
		*destination = (struct destination){ *dialled };
		g_hash_table_add(dials->destinations, destination);
	}
	if (now >= destination->period_ends)
		*destination =
			(struct destination){ *dialled, destination->is_ipv4, now + PERIOD_US };
	return destination;
}

static void end_dial(void *data)
{
	struct dial *dial = data;

	g_hash_table_remove(dial->dials->open, dial);
}

/* begun is the result of the program's connect, if the dial has made that. */
static struct reply keep(struct call *call, struct dial *dial, enum b4ns_reason reason, int begun)
{
	bool has_begun = dial->has_begun;

	call_report_kept(call, reason, &dial->dialled);
	end_dial(dial);
	if (has_begun)
		sock_set_int(call->sock.fd, IPPROTO_TCP, TCP_QUICKACK, 1);
	else if (call_is_waiting(call))
		begun = handshake_begin(call, &call->address);
	else
		return reply_cancelled();
	return handshake_carry_on(call, begun);
}

static struct reply give_up(struct call *call, struct dial *dial)
{
	return keep(call, dial, B4NS_REASON_UNPROVEN, -EINPROGRESS);
}

/* The program's socket is left as a new one would be, in case the host's cannot take its place. */
static void take_back_handshake(struct call *call, struct dial *dial)
{
	sock_disconnect(call->sock.fd);
	sock_get_int(call->sock.fd, SOL_SOCKET, SO_ERROR);
	sock_set_int(call->sock.fd, IPPROTO_TCP, TCP_QUICKACK, 1);
	dial->has_begun = false;
}

static struct reply install(struct call *call, struct dial *dial)
{
	struct b4ns_container *container = call->container;
	struct seal *seal = container->context->seal;
	int sealed = (dial->is_agreed && seal_is_on(seal, dial->fd)) ?
			     1 :
			     seal_connection(seal, dial->fd, IPPROTO_TCP, &dial->node);
	struct record *record = records_find(container->records, dial->host_cookie);
	int result;

	if (sealed < 0 || !record)
		return keep(call, dial, B4NS_REASON_OPTION, -EINPROGRESS);
	record->flags |= RECORD_TRANSLATED;
	record->server = dial->server;
	if (dial->has_begun)
		take_back_handshake(call, dial);
	container->state->has_unsealed |= !sealed;
	call->task->sealed = sealed ? dial->host_cookie : 0;
	dial->is_agreed = true;
	result = install_socket(call, &dial->fd, dial->host_cookie);
	if (result < 0 && dial->fd >= 0) /* the restart tries again */
		return reply_cancelled();
	if (result > 0)
		return keep(call, dial, result, 0);
	/* Even a call that was cancelled may have left the socket in place. */
	if (call->sock.side == SIDE_HOST)
		exchange_send(call->sock.fd, &dial->key, &dial->exchange, MESSAGE_CONFIRMATION);
	end_dial(dial);
	if (result < 0)
		return reply_cancelled();
	event_connected(call, NULL);
	return handshake_carry_on(call, -EINPROGRESS);
}

static bool compose_request(struct dial *dial)
{
	struct request *request = &dial->exchange.request;
	struct address own;

	if (!sock_get_local(dial->fd, &own))
		return false;
	request->caller_port = htons(own.port);
	request->server = dial->server.ip;
	request->server_port = htons(dial->server.port);
	request->node = own.ip;
	return true;
}

static bool call_node(const struct call *call, const struct dial *dial)
{
	return (call->sock.family == AF_INET6 || ip_family(&dial->node.ip) == AF_INET) &&
	       sock_connect(dial->fd, call->sock.family, &dial->node) == -EINPROGRESS;
}

static bool change_port(const struct call *call, struct dial *dial)
{
	bool is_ipv4 = dial->node.port == dial->key.port + PORT_FOR_IPV6;

	if (dial->has_changed_port || sock_disconnect(dial->fd) < 0)
		return false;
	sock_get_int(dial->fd, SOL_SOCKET, SO_ERROR);
	get_destination(dial->dials, &dial->dialled)->is_ipv4 = is_ipv4;
	dial->node.port = dial->key.port + is_ipv4;
	dial->has_changed_port = true;
	dial->has_asked = false;
	return call_node(call, dial);
}

static struct reply resume(struct call *call, int woken);

static struct reply wait_for(struct call *call, struct dial *dial, enum wait wait)
{
	struct destination *destination;
	int copy;

	if (g_get_monotonic_time() >= dial->began + PATIENCE_US) {
		destination = get_destination(dial->dials, &dial->dialled);
		destination->asked = ASKED_IN_A_PERIOD;
		destination->period_ends = dial->began + REST_AFTER_SILENCE_US;
		return give_up(call, dial);
	}
	copy = fcntl(wait == WAIT_OWN_HANDSHAKE ? call->sock.fd : dial->fd, F_DUPFD_CLOEXEC, 0);
	if (copy < 0)
		return keep(call, dial, B4NS_REASON_RESOURCES, -EINPROGRESS);
	call->deadline = dial->began + PATIENCE_US;
	dial->wait = wait;
	return hold_until_ready(call, copy, wait == WAIT_ANSWER ? EPOLLIN : EPOLLOUT, resume);
}

/*
 * After an early shutdown, or with a queued error, a socket polls as ready all the time. So if what
 * has just woken us is still not there, we stop waiting for it, or we would spin.
 */
static struct reply advance(struct call *call, struct dial *dial, enum wait woken_for)
{
	int result;

	if (dial->is_agreed)
		return install(call, dial);
	if (!dial->has_asked) {
		int own = sock_get_state(call->sock.fd), host = sock_get_state(dial->fd);
		enum wait wait = host == TCP_SYN_SENT ? WAIT_HOST_HANDSHAKE : WAIT_OWN_HANDSHAKE;

		if (own == TCP_CLOSE || host == TCP_CLOSE)
			return give_up(call, dial);
		if (own == TCP_SYN_SENT || host == TCP_SYN_SENT)
			return wait == woken_for ? give_up(call, dial) : wait_for(call, dial, wait);
		dial->has_asked = true;
		if (!compose_request(dial) ||
		    !exchange_send(dial->fd, &dial->key, &dial->exchange, MESSAGE_REQUEST))
			return give_up(call, dial);
	}
	result = exchange_receive(dial->fd, &dial->key, &dial->exchange, MESSAGE_ANSWER);
	if (result == -EAGAIN && woken_for != WAIT_ANSWER)
		return wait_for(call, dial, WAIT_ANSWER);
	if (result < 0 || g_get_monotonic_time() >= dial->began + ACK_IS_HELD_US)
		return give_up(call, dial);
	if (dial->exchange.answer.is_accepted)
		return install(call, dial);
	return change_port(call, dial) ? wait_for(call, dial, WAIT_HOST_HANDSHAKE) :
					 give_up(call, dial);
}

static struct reply resume(struct call *call, int woken)
{
	struct dial *dial = g_hash_table_lookup(call->container->dials->open, &call->sock.cookie);

	call->deadline = 0;
	/* Or another thread has had the same socket. */
	return dial ? advance(call, dial, woken == 0 ? dial->wait : WAIT_NONE) :
		      handshake_carry_on(call, -EINPROGRESS);
}

/* Returns 0, or the reason why the SYN that has just been sent leads to no other node. */
static enum b4ns_reason find_way(const struct call *call, const struct b4ns_verdict *verdict,
				 struct dial *dial)
{
	struct b4ns_container *container = call->container;
	struct tuple flow = { dial->dialled };

	if (!sock_get_local(call->sock.fd, &flow.local))
		return verdict->reason;
	network_translate(container->network, &flow);
	if (!network_find_node(container->network, &flow.peer.ip, &dial->node.ip))
		return verdict->reason;
	if (config_ignores(container->config, &flow.peer.ip) ||
	    config_ignores(container->config, &dial->dialled.ip))
		return B4NS_REASON_IGNORED;
	if (!config_choice(container->config, CHOICE_SKIP_TUNNELS) &&
	    network_would_skip_tunnel(container->network, &flow.peer, &dial->node.ip))
		return B4NS_REASON_TUNNEL;
	dial->node.port = dial->key.port + get_destination(dial->dials, &dial->dialled)->is_ipv4;
	dial->exchange.request.caller = flow.local.ip;
	dial->server = flow.peer;
	dial->exchange.request.handshake_port = htons(flow.local.port);
	return B4NS_REASON_NONE;
}

static struct reply begin(struct call *call, const struct b4ns_verdict *verdict, struct dial *dial)
{
	/* First, since connecting changes some of the options that are copied. */
	int reason = outbound_prepare(call, verdict, &dial->fd, &dial->host_cookie);
	int begun = -EINPROGRESS;

	/* Only now is it sure that the address and the socket were the caller's. */
	if (!call_is_waiting(call)) {
		end_dial(dial);
		return reply_cancelled();
	}
	if (!reason) {
		sock_set_int(call->sock.fd, IPPROTO_TCP, TCP_QUICKACK, 0);
		begun = handshake_begin(call, &call->address);
		call_reblock(call);
		dial->has_begun = true;
		reason = (int)(begun == -EINPROGRESS ? find_way(call, verdict, dial) :
						       verdict->reason);
	}
	if (reason)
		return keep(call, dial, reason, begun);
	options_replay_reuse(call->sock.fd, dial->fd);
	if (!call_node(call, dial))
		return keep(call, dial, B4NS_REASON_NO_HOST_ROUTE, begun);
	return advance(call, dial, WAIT_NONE);
}

/* An address in the overlay is "local" to the engine, and a service's is one that it translates. */
static bool may_lead_to_node(const struct call *call, const struct b4ns_verdict *verdict)
{
	struct b4ns_container *container = call->container;

	return call->kind == CALL_CONNECT && call->sock.protocol == IPPROTO_TCP &&
	       !call->sock.local.port && !verdict->rewrite && ip_is_routable(&verdict->target.ip) &&
	       (verdict->reason == B4NS_REASON_LOCAL ||
		verdict->reason == B4NS_REASON_ENGINE_FIREWALL) &&
	       network_route(container->network, &verdict->target.ip).kind == ROUTE_GATEWAY &&
	       config_choice(container->config, CHOICE_SWITCHING) &&
	       config_choice(container->config, CHOICE_PEERS) &&
	       !network_is_filtered(container->network) &&
	       (call->landlock_agrees ||
		!landlock_may_confine(container->landlock, call->task->tid));
}

bool overlay_dial(struct call *call, const struct b4ns_verdict *verdict, struct reply *reply)
{
	struct dials *dials = call->container->dials;
	struct dial *dial = g_hash_table_lookup(dials->open, &call->sock.cookie);
	struct destination *destination;
	struct overlay_key key;

	if (dial && address_equal(&dial->dialled, &verdict->destination)) {
		*reply = advance(call, dial, WAIT_NONE);
		return true;
	}
	if (dial || !overlay_get_key(call->container->context->overlay, &key) ||
	    !may_lead_to_node(call, verdict))
		return false;
	destination = get_destination(dials, &verdict->destination);
	if (destination->asked == ASKED_IN_A_PERIOD)
		return false;
	destination->asked++;
	dial = g_new(struct dial, 1);
	*dial = (struct dial){ call->sock.cookie, dials,    verdict->destination,
			       .key = key,	  .fd = -1, .began = g_get_monotonic_time() };
	g_hash_table_add(dials->open, dial);
	timer_start(call->container->loop, &dial->expiry, dial->began + G_USEC_PER_SEC, end_dial,
		    dial);
	*reply = begin(call, verdict, dial);
	return true;
}
