/*
 * Doors and host_listeners: the slow ways to a listener.
 *
 * A inner is the program's own socket, left listening in the container for callers that we do not
 * supervise. A gate listens on the host, and leads into the container through its firewall.
 *
 * If a container gets firewall rules after its listener was switched, we cannot take the listener
 * back. A gate then joins its SO_REUSEPORT group, with a program that steers all traffic to the
 * gate, except for what has passed the firewall and come out again through the inner.
 */
#include "ports/forwarder.h"

#include <fcntl.h>
#include <linux/filter.h>

#include "datagrams/flows.h"
#include "model/port.h"
#include "network/network.h"
#include "ports/dial.h"
#include "ports/relay.h"
#include "sockets/records.h"
#include "sys/fd.h"
#include "sys/loop.h"

enum {
	INNER_HOPS = 213, /* how a inner's connections are told from others on loopback */
	FULL_REST_US = 100 * 1000,
};

struct forwarder {
	struct listener *listener;
	int fd;
	struct watch *watch; /* for TCP */
	struct flows *flows; /* for UDP */
	bool is_inner;
	struct binding host;
	unsigned int diverted;
};

static bool begin(int fd, int family, const struct address *target)
{
	int result = sock_connect(fd, family, target);

	return result == 0 || result == -EINPROGRESS;
}

static int dial_from_inner(const struct listener *listener, const struct address *dialled,
			   const struct address *caller)
{
	struct b4ns_container *container = listener->container;
	int family = ip_family(&dialled->ip);
	struct address source, target;
	struct record *record;
	auto_fd fd = -1;

	if (!publish_reach(listener, family, &target)) {
		family = family == AF_INET ? AF_INET6 : AF_INET;
		publish_reach(listener, family, &target);
	}
	fd = sock_make(family, binding_protocol(&listener->inside));
	if (fd < 0)
		return fd;
	sock_set_int(fd, family == AF_INET ? IPPROTO_IP : IPPROTO_IPV6,
		     family == AF_INET ? IP_TTL : IPV6_UNICAST_HOPS, INNER_HOPS);
	if (publish_bind_source(container, fd, family, &target, ip_is_loopback(&caller->ip)) < 0)
		return -ECONNREFUSED;
	/* A UDP server on every address answers from the one that it is sending to. */
	if (listener->inside.udp && ip_is_any(&listener->host.address.ip) &&
	    sock_get_local(fd, &source) && ip_is_routable(&source.ip))
		target.ip = source.ip;
	if (!begin(fd, family, &target))
		return -ECONNREFUSED;
	if (listener->inside.udp || ip_family(&dialled->ip) != family)
		return fd_steal(&fd);
	record = records_ensure(container->records, fd, sock_get_u64(fd, SO_COOKIE));
	if (record) {
		record->flags = RECORD_INSIDE;
		record->local = *caller;
		record->peer = *dialled;
		records_add_caller(container->records, record, fd);
	}
	return fd_steal(&fd);
}

static int dial_from_host(const struct listener *listener, const struct address *arrived)
{
	struct b4ns_container *container = listener->container;
	struct address target = listener->inside.address;
	auto_fd fd = -1;

	if (ip_is_any(&target.ip))
		target.ip = network_own_address(container->network, ip_family(&arrived->ip));
	/* A stranger must not arrive as localhost, so another family is better than that. */
	if (ip_is_loopback(&target.ip) && binding_takes_family(&listener->inside, AF_INET))
		target.ip = network_own_address(container->network, AF_INET);
	if (ip_is_loopback(&target.ip))
		return -ENETUNREACH;
	fd = network_make_socket(container->network, ip_family(&target.ip),
				 binding_protocol(&listener->inside));
	if (fd >= 0 && !begin(fd, ip_family(&target.ip), &target))
		return -ECONNREFUSED;
	return fd_steal(&fd);
}

static int dial_for_flow(void *data, const struct address *dialled, const struct address *caller)
{
	const struct forwarder *forwarder = data;

	if (forwarder->is_inner)
		return dial_from_inner(forwarder->listener, dialled, caller);
	return forwarder->diverted && forwarder->listener->withdrawn ?
		       -ECONNREFUSED :
		       dial_from_host(forwarder->listener, dialled);
}

static void knock(void *data, G_GNUC_UNUSED uint32_t events)
{
	struct forwarder *forwarder = data;
	const struct listener *listener = forwarder->listener;
	struct b4ns_container *container = listener->container;
	bool is_inner = forwarder->is_inner, full = relays_count(container->relays) >= MAX_RELAYS;
	bool diverted = forwarder->diverted;
	uint64_t cookie = listener->cookie;
	uint16_t port = listener->inside.address.port;
	auto_fd client =
		full ? -1 : accept4(forwarder->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
	auto_fd server = -1;
	struct address dialled, caller;
	const GPtrArray *group;

	/* Callers wait in the backlog until there is room. */
	if (client < 0) {
		if (full || (errno != EAGAIN && errno != ECONNABORTED))
			watch_rest(forwarder->watch, FULL_REST_US);
		return;
	}
	/* This may free the forwarder. If its listener has gone, another on the address will do. */
	struct binding inside = listener->inside;

	group = container->listeners->refresh(container, port);
	listener = NULL;
	for (guint i = 0; group && i < group->len; i++) {
		const struct listener *other = group->pdata[i];

		if (other->listening && binding_equal(&other->inside, &inside) &&
		    (is_inner ? other->switched : !(diverted && other->withdrawn)) &&
		    (!listener || other->cookie == cookie))
			listener = other;
	}
	if (listener && sock_get_local(client, &dialled) && sock_get_peer(client, &caller))
		server = is_inner ? dial_from_inner(listener, &dialled, &caller) :
				    dial_from_host(listener, &dialled);
	if (server < 0)
		sock_disconnect(client);
	else
		relay_start(container, &client, &server);
}

static int start_listening(struct forwarder *forwarder)
{
	if (forwarder->listener->inside.udp) {
		forwarder->flows = flows_new(forwarder->listener->container,
					     &forwarder->listener->container->relays->datagrams,
					     forwarder->fd, dial_for_flow, forwarder);
		return forwarder->flows ? 0 : -errno;
	}
	if (listen(forwarder->fd, SOMAXCONN) < 0)
		return -errno;
	if (!forwarder->watch)
		forwarder->watch = watch_new(forwarder->listener->container->loop, WATCH_EVENTS,
					     forwarder->fd, EPOLLIN, knock, forwarder);
	return forwarder->watch ? 0 : -errno;
}

static struct forwarder *opened(struct forwarder *forwarder, int result)
{
	const struct listener *listener = forwarder->listener;

	if (result == 0)
		return forwarder;
	container_log(listener->container, B4NS_LOG_WARNING, "cannot relay to %s from %s: %s",
		      address_format(&listener->inside.address).text,
		      forwarder->is_inner ? "inside" :
					    address_format(&forwarder->host.address).text,
		      g_strerror(-result));
	forwarder_free(forwarder);
	return NULL;
}

struct forwarder *forwarder_new_inner(struct listener *listener, int *fd)
{
	struct forwarder *inner = g_new(struct forwarder, 1);

	*inner = (struct forwarder){ listener, fd_steal(fd), .is_inner = true };
	fcntl(inner->fd, F_SETFL, O_NONBLOCK);
	return opened(inner, start_listening(inner));
}

/* The program's result indexes the group, in which the gate, as the newest, comes last. */
static int divert(const struct forwarder *gate)
{
	enum { IPV4_TTL = 8, IPV6_HOPS = 7 };
	struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, (uint32_t)(SKF_AD_OFF + SKF_AD_IFINDEX)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, LOOPBACK_IFINDEX, 0, 10),
		BPF_STMT(BPF_LD | BPF_B | BPF_ABS, (uint32_t)SKF_NET_OFF),
		BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, 0x20, 2, 0), /* set in version 6, not in 4 */
		BPF_STMT(BPF_LD | BPF_B | BPF_ABS, (uint32_t)(SKF_NET_OFF + IPV4_TTL)),
		BPF_STMT(BPF_JMP | BPF_JA, 1),
		BPF_STMT(BPF_LD | BPF_B | BPF_ABS, (uint32_t)(SKF_NET_OFF + IPV6_HOPS)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, INNER_HOPS, 0, 4),
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, (uint32_t)(SKF_AD_OFF + SKF_AD_RANDOM)),
		BPF_STMT(BPF_ALU | BPF_RSH | BPF_K, 1),
		BPF_STMT(BPF_ALU | BPF_MOD | BPF_K, gate->diverted),
		BPF_STMT(BPF_RET | BPF_A, 0),
		BPF_STMT(BPF_RET | BPF_K, gate->diverted),
	};
	struct sock_fprog program = { G_N_ELEMENTS(code), code };

	return or_errno(setsockopt(gate->fd, SOL_SOCKET, SO_ATTACH_REUSEPORT_CBPF, &program,
				   sizeof(program)));
}

struct forwarder *forwarder_new_host(struct listener *listener, const struct binding *host,
				     unsigned int diverted)
{
	int family = diverted ? listener->family : ip_family(&host->address.ip);
	struct forwarder *gate = g_new(struct forwarder, 1);
	int result;

	*gate = (struct forwarder){ listener, sock_make(family, binding_protocol(host)),
				    .host = *host, .diverted = diverted };
	result = gate->fd < 0 ? gate->fd : port_join(gate->fd, family, host);
	if (result == 0)
		result = start_listening(gate);
	if (result == 0 && diverted)
		result = divert(gate);
	if (result == 0 && diverted && !listener->withdrawn &&
	    !listener->container->kept[B4NS_REASON_FIREWALL])
		container_log(listener->container, B4NS_LOG_INFO, "port %u is relayed for now: %s",
			      host->address.port, b4ns_reason_describe(B4NS_REASON_FIREWALL));
	return opened(gate, result);
}

void forwarder_free(struct forwarder *forwarder)
{
	if (forwarder->diverted)
		sock_set_int(forwarder->fd, SOL_SOCKET, SO_DETACH_REUSEPORT_BPF, 0);
	/* A helper of another container may have a copy for an instant. */
	shutdown(forwarder->fd, SHUT_RDWR);
	g_clear_pointer(&forwarder->flows, flows_free);
	watch_free(forwarder->watch);
	fd_clear(&forwarder->fd);
	g_free(forwarder);
}

bool forwarder_is_on(const struct forwarder *gate, const struct binding *host)
{
	return binding_equal(&gate->host, host);
}

bool forwarder_is_for(const struct forwarder *gate, const struct binding *host,
		      unsigned int diverted)
{
	return forwarder_is_on(gate, host) && gate->diverted == diverted;
}

void forwarder_shut(struct forwarder *inner)
{
	g_clear_pointer(&inner->watch, watch_free);
	shutdown(inner->fd, SHUT_RDWR);
}

int forwarder_reopen(struct forwarder *inner)
{
	return start_listening(inner);
}

void forwarder_queue_again(const struct listener *listener, int *client,
			   const struct address *dialled, const struct address *caller)
{
	auto_fd server = dial_from_inner(listener, dialled, caller);

	if (server < 0 || relays_count(listener->container->relays) >= MAX_RELAYS)
		sock_disconnect(*client);
	else
		relay_start(listener->container, client, &server);
}
