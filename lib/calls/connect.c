/*
 * connect: switch the socket, or see that it connects inside the container. The road of a new TCP
 * connection is connect_anew(), which decides, and act().
 */
#include "calls/connect.h"

#include <linux/capability.h>

#include "enforce/enforce.h"
#include "model/config.h"
#include "model/event.h"
#include "model/extras.h"
#include "network/network.h"
#include "notify/held.h"
#include "notify/landlock.h"
#include "policy/rewrite.h"
#include "sockets/records.h"
#include "sockets/strict.h"
#include "switch/back.h"
#include "switch/describe.h"
#include "switch/handshake.h"
#include "switch/install.h"
#include "switch/outbound.h"
#include "sys/fd.h"
#include "verdict/choose.h"

struct attempt {
	int fd;
	struct raw_address address;
	bool resumed;
};

static int connect_as_caller(void *data)
{
	const struct attempt *attempt = data;
	int result = or_errno(connect(attempt->fd, &attempt->address.any, attempt->address.length));

	return attempt->resumed && result == -EISCONN ? 0 : result;
}

static struct reply refuse(struct call *call, const struct b4ns_verdict *verdict)
{
	g_autofree char *rule = verdict->denial ? rule_describe(verdict->denial) : NULL;

	call_report_refused(call, rule ? rule : g_strerror(verdict->error), &verdict->destination);
	return reply_result(-verdict->error);
}

/* For sockets that get no verdict: of nested namespaces, just put back, or not TCP's. */
static bool is_denied(struct call *call, struct reply *reply)
{
	g_auto(verdict_t) verdict = { call->container, .supplied = -1 };

	if (!address_from_sockaddr(&call->address.any, call->address.length,
				   &verdict.destination) ||
	    !verdict_apply_rules(&verdict))
		return false;
	*reply = refuse(call, &verdict);
	return true;
}

/* A refusal must hold even against a process that only shares the address. */
static bool must_connect(const struct call *call)
{
	const struct b4ns_container *container = call->container;

	return call->must_act ||
	       ((enforce_has_rules(container) || container_needs_us_to_refuse(container)) &&
		container_is_strict(container));
}

static struct reply connect_other(struct call *call)
{
	struct attempt attempt = { call->sock.fd, call_address_for_helper(call), call->resumed };
	bool internet = call->sock.family == AF_INET || call->sock.family == AF_INET6;
	/* These neither wait nor care who calls. */
	bool instant = internet && (call->sock.type == SOCK_DGRAM || call->sock.type == SOCK_RAW);

	struct reply reply;

	if (internet && !instant && is_denied(call, &reply))
		return reply;
	if (!(internet && !instant ? must_connect(call) : call->must_act) ||
	    call_has_short_address(call))
		return reply_continue();
	if (instant && !call_may_be_confined(call))
		return call_is_waiting(call) ? reply_result(connect_as_caller(&attempt)) :
					       reply_cancelled();

	return hold_for_helper(call, NULL, connect_as_caller, &attempt, NULL);
}

static struct reply connect_in_place(struct call *call)
{
	/* Having a port will now mean that it has been used, and then it is never switched. */
	call_unnote(call, RECORD_PORT_PICKED | RECORD_PEER);
	if (!must_connect(call))
		return reply_continue();
	if (!call_is_waiting(call))
		return reply_cancelled();
	return handshake_carry_on(call, handshake_begin(call, &call->address));
}

static struct reply keep(struct call *call, enum b4ns_reason reason, const struct address *address)
{
	call_report_kept(call, reason, address);
	return connect_in_place(call);
}

static struct reply connect_ordinarily(struct call *call, const struct b4ns_verdict *verdict,
				       enum b4ns_reason reason)
{
	struct raw_address backend = address_to_raw(&verdict->ordinary, call->sock.family);
	struct record *record;
	int mark, begun;

	if (address_equal(&verdict->ordinary, &verdict->destination) ||
	    ip_is_any(&verdict->ordinary.ip))
		return keep(call, reason, &verdict->destination);
	call_report_kept(call, reason, &verdict->ordinary);
	if (!call_is_waiting(call))
		return reply_cancelled();
	record = call_note(call, RECORD_PEER);
	if (!record)
		return reply_result(-ENOBUFS);
	record->flags &= ~(uint32_t)RECORD_PORT_PICKED;
	record->peer = verdict->destination;
	mark = enforce_begin_exemption(call->container, call->sock.fd, &verdict->ordinary);
	begun = handshake_begin(call, &backend);
	enforce_end_exemption(call->sock.fd, mark);
	return handshake_carry_on(call, begun);
}

static struct reply act(struct call *call, struct b4ns_verdict *verdict)
{
	int begun = 0, result;
	struct reply reply;

	if (verdict->action == B4NS_ACTION_SUPPLY && verdict->rewrite) {
		struct label label;

		task_read_label(call->task, call->sock.fd, &label);
		extras.follow_redirect(verdict, &label, call->sock.family);
	}
	if (verdict->action == B4NS_ACTION_REFUSE)
		return refuse(call, verdict);
	if (verdict->action == B4NS_ACTION_KEEP)
		return EXTRA_ASK(dial_node, call, verdict, &reply) ?
			       reply :
			       connect_ordinarily(call, verdict, verdict->reason);

	result = verdict->action == B4NS_ACTION_SWITCH ? outbound_connect(call, verdict, &begun) :
							 outbound_supply(call, verdict);
	if (result < 0)
		return reply_cancelled();
	if (result == 0) {
		event_connected(call, verdict);
		return handshake_carry_on(call, begun);
	}
	/* What the policy sent elsewhere must not go to the address that was dialled instead. */
	if (verdict->exclusive) {
		call_report_kept(call, result, &verdict->destination);
		return reply_result(-ENETUNREACH);
	}
	return connect_ordinarily(call, verdict, verdict->inside ? B4NS_REASON_LOCAL : result);
}

/* False for an address that the kernel will refuse, or that does not mean "connect". */
static bool read_destination(const struct call *call, struct address *destination)
{
	return call->address.any.sa_family == call->sock.family &&
	       address_from_sockaddr(&call->address.any, call->address.length, destination) &&
	       !(call->sock.family == AF_INET6 && ip_family(&destination->ip) == AF_INET &&
		 sock_get_int(call->sock.fd, IPPROTO_IPV6, IPV6_V6ONLY));
}

static struct reply resume_connect(struct call *call, G_GNUC_UNUSED int woken)
{
	return connect_tcp(call);
}

static struct reply resume_after_landlock(struct call *call, int result)
{
	call->acted = false;
	call->landlock_agrees = result == 0;
	return result == 0 ? connect_tcp(call) : reply_result(result);
}

/* Returns false if we cannot leave the whole call to the kernel, which knows the caller's rules. */
static bool leave_to_kernel(const struct call *call, struct b4ns_verdict *verdict)
{
	if (must_connect(call) || verdict->exclusive || verdict->rewrite)
		return false;
	if (verdict->action != B4NS_ACTION_KEEP) {
		b4ns_verdict_keep(verdict);
		verdict->reason = call_why_confined(call);
	}
	return true;
}

/* Returns 0 if the caller's rules allow the port or will be asked anyway, or else an errno. */
static int check_port(struct call *call, struct b4ns_verdict *verdict)
{
	if (call->landlock_agrees)
		return 0;
	if (call_may_be_confined(call))
		return leave_to_kernel(call, verdict) ? 0 : -ENOTSUP;
	/* SELinux will see only the port that we connect to. */
	if (verdict->rewrite || verdict->exclusive ||
	    verdict->target.port != verdict->destination.port)
		return outbound_ask_label_about_port(call, verdict->destination.port);
	return 0;
}

static struct reply connect_anew(struct call *call)
{
	g_auto(verdict_t) verdict = VERDICT_INIT;
	struct address destination;
	bool valid = read_destination(call, &destination);
	struct reply reply;
	int result;

	if (valid) {
		verdict_init(&verdict, call->container, &destination, false);
		if (verdict.rewrite && !verdict.rewrite->path &&
		    !extras.choose_backend(call, &verdict, resume_connect, &reply))
			return reply;
		verdict_consult(&verdict);
		if (verdict.action == B4NS_ACTION_REFUSE)
			return refuse(call, &verdict);
		result = check_port(call, &verdict);
		if (result == -ENOTSUP)
			return outbound_ask_about_port(call, destination.port,
						       resume_after_landlock);
		if (result < 0)
			return reply_result(result);
	}
	/* A host socket has had its one connection. */
	result = call->sock.side == SIDE_HOST ? switch_back(call) : 0;
	if (result < 0)
		return reply_result(result);
	return valid ? act(call, &verdict) : connect_in_place(call);
}

static struct reply connect_host_socket(struct call *call)
{
	struct reply reply;

	if (!call_is_waiting(call))
		return reply_cancelled();
	if (call->address.length < sizeof(sa_family_t))
		return reply_result(-EINVAL);
	if (call->address.any.sa_family == AF_UNSPEC)
		return reply_result(sock_disconnect(call->sock.fd));
	/* To the program, the call that a signal has cancelled had not begun. */
	call->resumed |= outbound_acknowledge(call);
	return handshake_rejoin(call, &reply) ? reply : connect_anew(call);
}

/* A second call on a socket that has begun must not be given to another back end. */
static struct reply connect_container_socket(struct call *call)
{
	struct reply reply;

	if (call_is_noted(call, RECORD_PEER) && call->address.length >= sizeof(sa_family_t) &&
	    call->address.any.sa_family != AF_UNSPEC && handshake_rejoin(call, &reply))
		return reply;
	return connect_anew(call);
}

static struct reply keep_without_verdict(struct call *call, enum b4ns_reason reason)
{
	struct reply reply;

	return is_denied(call, &reply) ? reply : keep(call, reason, NULL);
}

struct reply connect_tcp(struct call *call)
{
	int result = install_copies(call); /* a signal may have cut the last swap short */

	if (result != 0)
		return result < 0 ? reply_cancelled() : keep_without_verdict(call, result);
	if (call->sock.side == SIDE_HOST)
		return connect_host_socket(call);
	if (call->sock.side == SIDE_CONTAINER)
		return connect_container_socket(call);
	return keep_without_verdict(call, B4NS_REASON_NAMESPACE);
}

/* Whether the socket is one of the container's that we remember nothing about. */
static bool is_plain_socket(const struct call *call)
{
	const struct b4ns_container *container = call->container;
	bool no_records = records_are_empty(container->records);
	auto_fd fd = -1;

	if (no_records && !container->state->has_switched)
		return true;
	fd = task_take_fd(call->task, call_fd(call));
	return fd >= 0 && sock_get_u64(fd, SO_NETNS_COOKIE) != container->context->netns_cookie &&
	       (no_records || !records_find(container->records, sock_get_u64(fd, SO_COOKIE)));
}

/* What stays in the container's own network gains nothing from us, so it is let go at once. */
static bool stays_plainly_inside(struct call *call)
{
	struct b4ns_container *container = call->container;
	g_auto(verdict_t) verdict = VERDICT_INIT;
	struct address address;

	if (container->state->standalone || container->lacks_rules ||
	    container_is_strict(container) || container_needs_us_to_refuse(container) ||
	    config_has_rewrites(container->config))
		return false;
	if (!address_from_sockaddr(&call->address.any, call->address.length, &address))
		return call->address.any.sa_family == AF_UNIX || !container->state->has_switched;
	/* Its protocol is wanted then. */
	if (container->context->connection_handler)
		return false;
	if (ip_is_routable(&address.ip) &&
	    network_route(container->network, &address.ip).kind == ROUTE_GATEWAY)
		return false;
	verdict_init(&verdict, container, &address, false);
	if (verdict.reason != B4NS_REASON_LOCAL || !is_plain_socket(call))
		return false;
	call_report_kept(call, verdict.reason, &address);
	return true;
}

/* With that capability, a program can lead its packets round the kernel's copy of the rules. */
static void vet_caller(struct call *call)
{
	if (call->task->is_vetted || !enforce_has_rules(call->container))
		return;
	call->task->is_vetted = true;
	if (procfs_read_status(call->task->tid).capabilities & 1U << CAP_NET_ADMIN)
		call->container->state->may_change_network = true;
}

struct reply handle_connect(struct call *call)
{
	int copied = call_read_address(call, call->args[1], (int)call->args[2]), result;
	struct reply reply;

	vet_caller(call);
	if (copied == 0 && stays_plainly_inside(call))
		return reply_continue();
	/* The kernel finds the descriptor, then copies the address, and only then wants a socket.
	 */
	result = call_open(call);
	if (copied < 0 && (result == 0 || result == -ENOTSOCK))
		result = copied;
	if (result < 0)
		return call_fail(call, result);
	if (call_recall(call, &reply))
		return reply;
	if (call_is_noted(call, RECORD_SUPPLIED) && call->sock.side != SIDE_HOST)
		return reply_result(call->resumed ? 0 : -EISCONN);
	if (sock_is_tcp(&call->sock))
		return connect_tcp(call);
	return EXTRA_ASK(takes_datagrams, call) ? extras.connect_datagrams(call) :
						  connect_other(call);
}
