/*
 * UDP's connect and sends. A socket is switched for an outside address, and comes back for any
 * other. One that has sent inside stays there, since we could not bring it a reply from inside:
 * nobody may forge a source on the host. The other way round we can, so its proxy serves it.
 */
#include "udp/datagram.h"

#include <sys/uio.h>

#include "model/config.h"
#include "model/event.h"
#include "notify/landlock.h"
#include "notify/message.h"
#include "notify/sending.h"
#include "ports/listener.h"
#include "sockets/records.h"
#include "switch/describe.h"
#include "switch/install.h"
#include "switch/outbound.h"
#include "sys/fd.h"
#include "udp/back.h"
#include "udp/guard.h"
#include "udp/proxy.h"
#include "verdict/choose.h"

/* A host socket that we did not make is the engine's gift, as with socket activation. */
bool datagram_is_ours(const struct call *call)
{
	if (!sock_is_udp(&call->sock) || call->sock.side == SIDE_ELSEWHERE)
		return false;
	if (call->sock.side == SIDE_CONTAINER)
		return config_udp(call->container->config) != UDP_OFF;
	return records_find(call->container->records, call->sock.cookie) != NULL;
}

/*
 * A published socket must answer clients on the host's loopback, and we do not see who they are.
 * But servers are seldom on an ephemeral port, so that is taken for a client's.
 */
static bool serves_on(const struct call *call, const struct b4ns_verdict *verdict)
{
	return call->sock.side == SIDE_HOST && listeners_find(call->container, call->sock.cookie) &&
	       (verdict->action == B4NS_ACTION_SWITCH || !verdict->container ||
		verdict->destination.port >= FIRST_EPHEMERAL);
}

/* Unlike TCP, an IPv6 socket takes an IPv4 address as it is. */
static bool judge(struct call *call, const struct raw_address *address,
		  struct b4ns_verdict *verdict)
{
	struct address destination;

	if (!address_from_sockaddr(&address->any, address->length, &destination) ||
	    (call->sock.family == AF_INET && address->any.sa_family != AF_INET))
		return false;
	verdict_init(verdict, call->container, &destination, true);
	return verdict->action == B4NS_ACTION_SWITCH;
}

static bool has_unread(const struct call *call)
{
	char byte;

	return recv(call->sock.fd, &byte, 0, MSG_PEEK | MSG_DONTWAIT) >= 0;
}

/* The host's name server may be on its loopback, but then sends are trapped. */
static bool guard(const struct call *call, int fd, uint64_t cookie, const struct address *peer)
{
	return ip_is_loopback(&peer->ip) ||
	       guard_set(proxies_get_guards(call->container->proxies), fd, cookie, peer);
}

/* For a connect, the socket is connected and guarded before the program can reach it. */
static int install_host_socket(struct call *call, const struct b4ns_verdict *verdict)
{
	bool connects = call->kind == CALL_CONNECT;
	auto_fd fresh = -1;
	uint64_t cookie;
	int result = outbound_prepare(call, verdict, &fresh, &cookie);

	if (result != 0)
		return result;
	if (connects &&
	    (sock_connect(fresh, call->sock.family, &verdict->target) < 0 ||
	     !(guard(call, fresh, cookie, &verdict->target) || call->container->state->standalone)))
		return B4NS_REASON_NO_HOST_ROUTE;
	call->container->state->has_datagrams = true;
	return install_socket(call, &fresh, cookie);
}

/* Returns as install_socket() does. */
static int go_out(struct call *call, struct b4ns_verdict *verdict)
{
	int result;

	/* Its earlier registrations were not noted if it was connected at the time. */
	if (call->sock.local.port && call->kind == CALL_CONNECT)
		call_note(call, RECORD_SEARCH);
	result = install_host_socket(call, verdict);
	if (result > 0)
		call_report_kept(call, result, &verdict->destination);
	return result;
}

static struct reply connect_here(struct call *call)
{
	if (!call_is_waiting(call))
		return reply_cancelled();
	return reply_result(
		or_errno(connect(call->sock.fd, &call->address.any, call->address.length)));
}

/* The first release bound these sockets to a link, which cannot be undone. */
static bool move_guard(const struct call *call, const struct b4ns_verdict *verdict)
{
	struct address peer;

	if (sock_get_int(call->sock.fd, SOL_SOCKET, SO_BINDTOIFINDEX) ||
	    (sock_peer(&call->sock, &peer) &&
	     ip_family(&peer.ip) != ip_family(&verdict->target.ip)))
		return false;
	return !call_is_noted(call, RECORD_GUARDED) ||
	       guard(call, call->sock.fd, call->sock.cookie, &verdict->target);
}

static struct reply connect_published(struct call *call)
{
	struct reply reply = connect_here(call);

	if (reply.result == 0)
		listener_connected(listeners_find(call->container, call->sock.cookie));
	return reply;
}

/* After a disconnect it would be in no group, and compete with the diverter for each datagram. */
static bool has_left_group(const struct call *call)
{
	return listeners_find(call->container, call->sock.cookie)->has_left;
}

/* One that is connected has a source address that the program did not choose, and keeps it. */
static bool may_go_out(const struct call *call)
{
	return config_udp(call->container->config) && !has_unread(call) &&
	       (sock_is_dissolved(call->sock.fd) || call->container->state->standalone);
}

static struct reply resume_after_asking(struct call *call, int result)
{
	call->acted = false;
	call->landlock_agrees = result == 0;
	if (result < 0)
		return reply_result(result);
	return call->kind == CALL_CONNECT ? datagram_connect(call) : datagram_send(call);
}

static bool must_ask(struct call *call)
{
	return !call->landlock_agrees && call_may_be_confined(call);
}

/* The kernel knows the caller's rules, so it gets the whole call if it can do that alone. */
static struct reply leave_to_rules(struct call *call, const struct b4ns_verdict *verdict)
{
	if (call->sock.side == SIDE_HOST || call->must_act || call->container->state->standalone)
		return outbound_ask_about_port(call, verdict->destination.port,
					       resume_after_asking);
	if (call->kind == CALL_CONNECT)
		call_report_kept(call,
				 verdict->action == B4NS_ACTION_SWITCH ? call_why_confined(call) :
									 verdict->reason,
				 &verdict->destination);
	call_unnote(call, RECORD_PORT_PICKED);
	return reply_continue();
}

struct reply datagram_connect(struct call *call)
{
	g_auto(verdict_t) verdict = { .supplied = -1 };
	bool outside = judge(call, &call->address, &verdict);
	bool dissolves = call->address.length >= sizeof(sa_family_t) &&
			 call->address.any.sa_family == AF_UNSPEC;
	struct reply reply;
	int result = install_copies(call);

	if (result < 0)
		return reply_cancelled();
	if (verdict.container && must_ask(call))
		return leave_to_rules(call, &verdict);
	if (serves_on(call, &verdict) && !dissolves)
		return connect_published(call);
	if (serves_on(call, &verdict) && !has_left_group(call))
		return connect_here(call);
	if (call->sock.side == SIDE_HOST) {
		/* The kernel will refuse a bad address, and leave the socket as it is. */
		if (outside ? move_guard(call, &verdict) : !verdict.container && !dissolves)
			return connect_here(call);
		result = switch_back_datagram(call, dissolves);
		if (result < 0)
			return reply_result(result);
	}
	if (!outside && verdict.container)
		call_report_kept(call, verdict.reason, &verdict.destination);
	result = outside && may_go_out(call) ? go_out(call, &verdict) : B4NS_REASON_LOCAL;
	if (result > 0)
		call_unnote(call, RECORD_PORT_PICKED);
	reply = result < 0 ? reply_cancelled() : connect_here(call);
	if (result == 0)
		event_connected(call, &verdict);
	return reply;
}

/* Whether the later messages of a sendmmsg go to the same side as the first. */
static bool is_uniform(struct call *call, bool outside)
{
	uint32_t count = call->kind == CALL_SENDMMSG ? MIN((uint32_t)call->args[2], UIO_MAXIOV) : 1;

	for (uint32_t i = 1; i < count; i++) {
		g_auto(verdict_t) verdict = { .supplied = -1 };
		struct raw_address address = { 0 };

		if (message_read_later_address(call, i, &address) < 0)
			break;
		if (address.length && judge(call, &address, &verdict) != outside)
			return false;
	}
	return true;
}

static struct reply send_by_proxy(struct call *call, int proxy)
{
	g_auto(message_t) message = { 0 };
	int result = message_read(call, &message);

	if (result < 0)
		return call_fail(call, result);
	if (!call_is_waiting(call))
		return reply_cancelled();
	call->acted = true;
	message_keep_level(&message, IPPROTO_UDP);
	result = message_send(proxy, &message, &call->address, send_flags(call) | MSG_DONTWAIT);
	/* A full buffer loses the datagram, as a full link would. */
	return reply_result(
		message_report(call, result == -EAGAIN ? (int)message.data->len : result));
}

static struct reply send_from_inside(struct call *call, struct b4ns_verdict *verdict)
{
	bool unused = !call->sock.local.port || call_is_noted(call, RECORD_PORT_PICKED);
	int result, proxy;

	if (must_ask(call))
		return leave_to_rules(call, verdict);
	result = unused && !has_unread(call) ? go_out(call, verdict) : B4NS_REASON_SOURCE;
	if (result < 0)
		return reply_cancelled();
	if (result == 0) {
		event_connected(call, verdict);
		return is_uniform(call, true) ? reply_continue() : send_by_helper(call);
	}
	if (!call->container->state->standalone && !sock_is_dissolved(call->sock.fd))
		return reply_continue();
	proxy = proxies_get(call->container->proxies, &call->sock,
			    call->container->state->standalone);
	return proxy < 0 ? reply_continue() : send_by_proxy(call, proxy);
}

struct reply datagram_send(struct call *call)
{
	g_auto(verdict_t) verdict = { .supplied = -1 };
	bool outside = judge(call, &call->address, &verdict);
	int result = install_copies(call);

	if (result < 0)
		return reply_cancelled();
	if (!verdict.container || serves_on(call, &verdict))
		return reply_continue();
	if (outside && call->sock.side == SIDE_CONTAINER)
		return config_udp(call->container->config) == UDP_ALL ?
			       send_from_inside(call, &verdict) :
			       reply_continue();
	if (!outside && call->sock.side == SIDE_HOST) {
		/* It would lose its peer. */
		if (call->container->state->standalone && !sock_is_dissolved(call->sock.fd))
			return reply_result(-ENETUNREACH);
		result = switch_back_datagram(call, false);
		if (result < 0)
			return reply_result(result);
	}
	if (!outside)
		call_unnote(call, RECORD_PORT_PICKED);
	else if (call_is_noted(call, RECORD_GUARDED) &&
		 config_udp(call->container->config) == UDP_ALL)
		guard_remove(records_find(call->container->records, call->sock.cookie),
			     call->sock.fd);
	return is_uniform(call, outside) ? reply_continue() : send_by_helper(call);
}

/* Whether the option names a link or a group, and so has a meaning only in the container. */
static bool needs_container(int level, int name)
{
	if (level == SOL_SOCKET)
		return name == SO_BINDTODEVICE || name == SO_BINDTOIFINDEX;
	if (level != IPPROTO_IP && level != IPPROTO_IPV6)
		return false;
	if (name == MCAST_JOIN_GROUP || name == MCAST_JOIN_SOURCE_GROUP)
		return true;
	return level == IPPROTO_IP ?
		       name == IP_ADD_MEMBERSHIP || name == IP_ADD_SOURCE_MEMBERSHIP ||
			       name == IP_UNICAST_IF :
		       name == IPV6_ADD_MEMBERSHIP || name == IPV6_UNICAST_IF;
}

struct reply datagram_set_option(struct call *call)
{
	int result = 0;

	if (needs_container((int)call->args[1], (int)call->args[2]))
		result = call->container->state->standalone ? -ENODEV :
							      switch_back_datagram(call, false);
	return result < 0 ? reply_result(result) : reply_continue();
}
