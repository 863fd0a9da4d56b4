/*
 * Doors and gates: the slow ways to a listener.
 *
 * A door is the program's own socket, left listening in the container for callers that we do not
 * supervise. A gate listens on the host, and leads into the container through its firewall.
 *
 * If a container gets firewall rules after its listener was switched, we cannot take the listener
 * back. A gate then joins its SO_REUSEPORT group, with a program that steers all traffic to the
 * gate, except for what has passed the firewall and come out again through the door.
 */
#include "peers/entrance.h"

#include <fcntl.h>
#include <linux/filter.h>

#include "context.h"
#include "fd.h"
#include "loop.h"
#include "network/network.h"
#include "peers/flows.h"
#include "peers/port.h"
#include "peers/publish.h"
#include "peers/relay.h"
#include "switch/pin.h"
#include "switch/records.h"

enum {
	DOOR_HOPS = 213, /* how a door's connections are told from others on loopback */
	FULL_REST_US = 100 * 1000,
};

struct entrance {
	struct listener *listener;
	int fd;
	struct watch *watch; /* for TCP */
	struct flows *flows; /* for UDP */
	bool is_door;
	struct binding host;
	unsigned int diverted;
};

static bool begin(int fd, int family, const struct address *target)
{
	int result = sock_connect(fd, family, target);

	return result == 0 || result == -EINPROGRESS;
}

static int dial_from_door(const struct listener *listener, const struct address *dialled,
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
		     family == AF_INET ? IP_TTL : IPV6_UNICAST_HOPS, DOOR_HOPS);
	if (pin_source(container->context, fd, family, &target, ip_is_loopback(&caller->ip)) < 0)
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
		record->peer = *dialled;
		records_link_port(container->records, record, fd);
	}
	return fd_steal(&fd);
}

static int dial_from_gate(const struct listener *listener, const struct address *arrived)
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
	const struct entrance *entrance = data;

	if (entrance->is_door)
		return dial_from_door(entrance->listener, dialled, caller);
	return entrance->diverted && entrance->listener->withdrawn ?
		       -ECONNREFUSED :
		       dial_from_gate(entrance->listener, dialled);
}

static void knock(void *data, G_GNUC_UNUSED uint32_t events)
{
	struct entrance *entrance = data;
	const struct listener *listener = entrance->listener;
	struct b4ns_container *container = listener->container;
	bool is_door = entrance->is_door, full = g_hash_table_size(container->relays) >= MAX_RELAYS;
	bool diverted = entrance->diverted;
	uint64_t cookie = listener->cookie;
	uint16_t port = listener->inside.address.port;
	auto_fd client =
		full ? -1 : accept4(entrance->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
	auto_fd server = -1;
	struct address dialled, caller;
	const GPtrArray *group;

	/* Callers wait in the backlog until there is room. */
	if (client < 0) {
		if (full || (errno != EAGAIN && errno != ECONNABORTED))
			watch_rest(entrance->watch, FULL_REST_US);
		return;
	}
	/* This may free the entrance. If its listener has gone, another on the address will do. */
	struct binding inside = listener->inside;

	group = listeners_refresh(container, port);
	listener = NULL;
	for (guint i = 0; group && i < group->len; i++) {
		const struct listener *other = group->pdata[i];

		if (other->listening && binding_equal(&other->inside, &inside) &&
		    (is_door ? other->switched : !(diverted && other->withdrawn)) &&
		    (!listener || other->cookie == cookie))
			listener = other;
	}
	if (listener && sock_get_local(client, &dialled) && sock_get_peer(client, &caller))
		server = is_door ? dial_from_door(listener, &dialled, &caller) :
				   dial_from_gate(listener, &dialled);
	if (server < 0)
		sock_disconnect(client);
	else
		relay_start(container, &client, &server);
}

static int start_listening(struct entrance *entrance)
{
	if (entrance->listener->inside.udp) {
		entrance->flows = flows_new(entrance->listener->container, entrance->fd,
					    dial_for_flow, entrance);
		return entrance->flows ? 0 : -errno;
	}
	if (listen(entrance->fd, SOMAXCONN) < 0)
		return -errno;
	if (!entrance->watch)
		entrance->watch = watch_new(entrance->listener->container->context->loop,
					    WATCH_CHORE, entrance->fd, EPOLLIN, knock, entrance);
	return entrance->watch ? 0 : -errno;
}

static struct entrance *opened(struct entrance *entrance, int result)
{
	const struct listener *listener = entrance->listener;

	if (result == 0)
		return entrance;
	container_log(listener->container, B4NS_LOG_WARNING, "cannot relay to %s from %s: %s",
		      address_format(&listener->inside.address).text,
		      entrance->is_door ? "inside" : address_format(&entrance->host.address).text,
		      g_strerror(-result));
	entrance_free(entrance);
	return NULL;
}

struct entrance *entrance_new_door(struct listener *listener, int *fd)
{
	struct entrance *door = g_new(struct entrance, 1);

	*door = (struct entrance){ listener, fd_steal(fd), .is_door = true };
	fcntl(door->fd, F_SETFL, O_NONBLOCK);
	return opened(door, start_listening(door));
}

/* The program's result indexes the group, in which the gate, as the newest, comes last. */
static int divert(const struct entrance *gate)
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
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, DOOR_HOPS, 0, 4),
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

struct entrance *entrance_new_gate(struct listener *listener, const struct binding *host,
				   unsigned int diverted)
{
	int family = diverted ? listener->family : ip_family(&host->address.ip);
	struct entrance *gate = g_new(struct entrance, 1);
	int result;

	*gate = (struct entrance){ listener, sock_make(family, binding_protocol(host)),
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

void entrance_free(struct entrance *entrance)
{
	if (entrance->diverted)
		sock_set_int(entrance->fd, SOL_SOCKET, SO_DETACH_REUSEPORT_BPF, 0);
	g_clear_pointer(&entrance->flows, flows_free);
	watch_free(entrance->watch);
	fd_clear(&entrance->fd);
	g_free(entrance);
}

bool entrance_is_on(const struct entrance *gate, const struct binding *host)
{
	return binding_equal(&gate->host, host);
}

bool entrance_is_gate_for(const struct entrance *gate, const struct binding *host,
			  unsigned int diverted)
{
	return entrance_is_on(gate, host) && gate->diverted == diverted;
}

void entrance_shut(struct entrance *door)
{
	g_clear_pointer(&door->watch, watch_free);
	shutdown(door->fd, SHUT_RDWR);
}

int entrance_reopen(struct entrance *door)
{
	return start_listening(door);
}
