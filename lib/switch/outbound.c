/*
 * Makes the host socket that takes an outbound one's place.
 *
 * It is connected and sealed before the program can reach it, so no race can connect it elsewhere.
 * Installing it may still fail, or show that another process has the old socket. So the handshake's
 * last ACK is held back until then: if we give up, the server never has anything to accept.
 */
#include "switch/outbound.h"

#include <fcntl.h>

#include "network/network.h"
#include "ports/publish.h"
#include "sockets/options.h"
#include "sockets/records.h"
#include "sockets/seal.h"
#include "switch/install.h"
#include "switch/switching.h"
#include "sys/fd.h"
#include "sys/kernel.h"
#include "sys/label.h"

/*
 * A socket keeps its port number through a disconnect, so one without a port has never been used.
 * Only a later bind that defers the port can take it from one that has listened. A port that the
 * program chose must stay taken in the container, and means something to the peer.
 */
static bool may_be_replaced(const struct call *call)
{
	if (call->container->state->standalone) /* there is no other way out */
		return true;
	if (sock_is_udp(&call->sock))
		return !call->sock.local.port || !call_is_noted(call, RECORD_LISTENER);
	return !call_is_noted(call, RECORD_LISTENER) &&
	       (!call->sock.local.port || call_is_noted(call, RECORD_PORT_PICKED));
}

static bool read_source(const struct call *call, const struct b4ns_verdict *verdict,
			struct address *source)
{
	*source = call->sock.local;
	return may_be_replaced(call) &&
	       (ip_is_any(&source->ip) || ip_equal(&source->ip, &verdict->source) ||
		verdict->action == B4NS_ACTION_SUPPLY);
}

static int record_names(struct call *call, const struct b4ns_verdict *verdict, int fresh,
			uint64_t cookie, const struct address *source)
{
	struct b4ns_container *container = call->container;
	bool supplied = verdict->action == B4NS_ACTION_SUPPLY;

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
	if (verdict->udp && sock_get_int(call->sock.fd, SOL_SOCKET, SO_REUSEADDR))
		record->flags |= RECORD_REUSEADDR;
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

/* People lower the MTU to get past a path that loses large packets. */
static int keep_mtu(const struct call *call, const struct b4ns_verdict *verdict, int fresh)
{
	struct network *network = call->container->network;

	if (!verdict->udp && !verdict->inside)
		network_clamp_mss(network, fresh, &verdict->destination.ip);
	/* Only the container can fragment datagrams to that size. */
	return verdict->udp && !call->container->state->standalone &&
			       network_get_mss(network, &verdict->destination.ip) ?
		       B4NS_REASON_OPTION :
		       0;
}

static int replay(struct call *call, const struct b4ns_verdict *verdict, int fresh,
		  struct replayed *found)
{
	const char *missed = options_replay(call->container, &call->sock, fresh, found);

	if (missed)
		container_log(call->container, B4NS_LOG_DEBUG, "cannot copy %s", missed);
	return missed ? B4NS_REASON_OPTION : keep_mtu(call, verdict, fresh);
}

/* Any other sealed socket's names follow from the routes. */
static bool needs_record(const struct b4ns_verdict *verdict, const struct address *source)
{
	return source->port || !ip_is_any(&source->ip) || !ip_is_routable(&verdict->target.ip) ||
	       verdict->inside || verdict->sibling ||
	       !address_equal(&verdict->target, &verdict->destination);
}

/* Leaves connect's result in *begun. */
static int begin(struct call *call, const struct b4ns_verdict *verdict, int fresh, uint64_t cookie,
		 int *begun)
{
	struct replayed found;
	int result = replay(call, verdict, fresh, &found);

	if (result != 0)
		return result;
	if ((verdict->inside || verdict->sibling) &&
	    publish_bind_source(call->container, fresh, call->sock.family, &verdict->target,
				ip_is_loopback(&verdict->source)) < 0)
		return B4NS_REASON_RESOURCES;
	if (seal_prepare_connection(call->container->context->seal, fresh, call->sock.family,
				    call->sock.protocol) < 0)
		return B4NS_REASON_OPTION;
	options_replay_reuse(call->sock.fd, fresh);
	/* MPTCP cannot hold an ACK back. */
	if (!found.delays_acks && sock_set_int(fresh, IPPROTO_TCP, TCP_QUICKACK, 0) < 0 &&
	    !install_is_unshared(call))
		return B4NS_REASON_SHARED;
	*begun = sock_connect(fresh, call->sock.family, &verdict->target);
	if (*begun != 0 && *begun != -EINPROGRESS)
		return *begun == -EADDRNOTAVAIL || *begun == -ENOBUFS ? B4NS_REASON_RESOURCES :
									B4NS_REASON_NO_HOST_ROUTE;
	call->untimed = !found.has_timeout;
	call->task->unacknowledged = found.delays_acks ? 0 : cookie;
	return 0;
}

static int seal_and_install(struct call *call, const struct b4ns_verdict *verdict, int *fresh,
			    uint64_t cookie, const struct address *source)
{
	struct b4ns_container *container = call->container;
	int sealed = seal_connection(container->context->seal, *fresh, call->sock.protocol,
				     &verdict->target);

	if (sealed < 0)
		return B4NS_REASON_OPTION;
	if ((!sealed || needs_record(verdict, source)) &&
	    record_names(call, verdict, *fresh, cookie, source) != 0)
		return B4NS_REASON_RESOURCES;
	container->state->has_unsealed |= !sealed;
	call->task->sealed = sealed ? cookie : 0;

	return install_socket(call, fresh, cookie);
}

static int make_host_socket(const struct call *call, int *fresh, uint64_t *cookie)
{
	*fresh = label_make_like(call->sock.fd, call->sock.family, call->sock.protocol);
	if (*fresh < 0)
		return *fresh == -EACCES ? B4NS_REASON_LABEL : B4NS_REASON_RESOURCES;
	*cookie = sock_get_u64(*fresh, SO_COOKIE);
	return 0;
}

int outbound_connect(struct call *call, const struct b4ns_verdict *verdict, int *begun)
{
	auto_fd fresh = -1;
	struct address source;
	uint64_t cookie;
	int result;

	if (!read_source(call, verdict, &source))
		return B4NS_REASON_SOURCE;
	call->may_stay = !verdict->exclusive && !call->container->state->standalone;
	if (call->may_stay && task_is_costly(call->task))
		return B4NS_REASON_COSTLY;
	result = make_host_socket(call, &fresh, &cookie);
	if (result != 0)
		return result;
	/* Only now is it sure that the address and the socket were the caller's. */
	if (!call_is_waiting(call))
		return -ENOENT;
	result = begin(call, verdict, fresh, cookie, begun);
	if (result == 0)
		result = seal_and_install(call, verdict, &fresh, cookie, &source);
	if (fresh >= 0)
		sock_disconnect(fresh);
	if (result == 0)
		outbound_acknowledge(call);
	else
		call->untimed = false;
	return result;
}

bool outbound_acknowledge(struct call *call)
{
	if (call->task->unacknowledged != call->sock.cookie)
		return false;
	call->task->unacknowledged = 0;
	sock_set_int(call->sock.fd, IPPROTO_TCP, TCP_QUICKACK, 1);
	return true;
}

int outbound_prepare(struct call *call, const struct b4ns_verdict *verdict, int *fresh,
		     uint64_t *cookie)
{
	struct address source;
	int result;

	if (!read_source(call, verdict, &source))
		return B4NS_REASON_SOURCE;
	result = make_host_socket(call, fresh, cookie);
	if (result == 0)
		result = replay(call, verdict, *fresh, NULL);
	return result != 0 ? result : record_names(call, verdict, *fresh, *cookie, &source);
}

int outbound_supply(struct call *call, struct b4ns_verdict *verdict)
{
	struct state *state = call->container->state;
	auto_fd fresh = fd_steal(&verdict->supplied);
	struct address source;

	if (!read_source(call, verdict, &source))
		return B4NS_REASON_SOURCE;
	fcntl(fresh, F_SETFL, O_NONBLOCK);
	options_replay(call->container, &call->sock, fresh, NULL);
	if (fresh < 0 ||
	    record_names(call, verdict, fresh, sock_get_u64(fresh, SO_COOKIE), &source) != 0)
		return B4NS_REASON_RESOURCES;
	state->has_unsealed |= !verdict->harmless;
	state->has_supplied = true;
	return install_socket(call, &fresh, 0);
}

struct question {
	int fd; /* if negative, whoever asks makes one */
	int protocol;
	uint16_t port;
};

/* The rules go by the port. TCP cannot connect to a group, and UDP's connect sends nothing. */
static int try_port(void *data)
{
	const struct question *question = data;
	struct address group = {
		ip_from_bytes(AF_INET, &(in_addr_t){ htonl(INADDR_ALLHOSTS_GROUP) }), question->port
	};
	int fd = question->fd < 0 ? sock_make(AF_INET, question->protocol) : question->fd;

	return fd < 0 || sock_connect(fd, AF_INET, &group) == -EACCES ? -EACCES : 0;
}

struct reply outbound_ask_about_port(struct call *call, uint16_t port, resume_fn resume)
{
	auto_fd fd = label_make_like(call->sock.fd, AF_INET, call->sock.protocol);
	g_autoptr(GArray) also = g_array_new(FALSE, FALSE, sizeof(int));

	/* A UDP socket without a port also needs the right to bind one. */
	if (sock_is_udp(&call->sock) && call->sock.local.port)
		sock_bind(fd, AF_INET, &(struct address){ ip_any(AF_INET), 0 });
	return hold_for_helper(call, g_array_append_vals(also, &fd, fd >= 0), try_port,
			       &(struct question){ fd, call->sock.protocol, port }, resume);
}

int outbound_ask_label_about_port(struct call *call, uint16_t port)
{
	struct label label;
	auto_fd fd = -1;

	if (task_read_label(call->task, call->sock.fd, &label) < 0)
		return -ENOTSUP;
	if (!*label.text)
		return 0;
	fd = label_make_socket(&label, AF_INET, IPPROTO_TCP);
	return fd < 0 ? -ENOTSUP : try_port(&(struct question){ fd, IPPROTO_TCP, port });
}
