/*
 * The seal keeps the host's loopback closed. A program can disconnect a host socket, and by a race
 * have the kernel connect it again to an address that we have not seen. A sealed socket can make no
 * other connection than the one that we began. Its packets are routed and filtered like any
 * other's.
 *
 * From Linux 6.3 on, a socket's range of local ports can be set. We set it to one port, which we
 * hold ourselves, so the next connect or listen finds none. That takes one cheap system call. An
 * explicit bind or a new range would undo it, so calls/ never lets those reach a host socket.
 *
 * A listener keeps its port for good, so the range does nothing for it. The newest kernels refuse
 * to connect what has listened. On the others, and before 6.3 for every socket, the seal is a
 * locked socket filter that drops the answer to any other SYN. The newest kernels in turn allow no
 * filter on TCP. Each of these is tried, and where none works, the container is strict.
 */
#include "sockets/seal.h"

#include <linux/filter.h>

#include "sys/fd.h"
#include "sys/kernel.h"
#include "sys/sock.h"

enum { CHECK_EVERY_US = G_USEC_PER_SEC };

struct seal {
	struct store *store;
	int holder;
	uint16_t port;
	bool has_range, has_filter;
	bool listeners_stay[2]; /* for TCP and MPTCP: the kernel refuses to connect them */
	_Atomic bool range_holds;
	_Atomic gint64 checked;
};

static int hold_port(void)
{
	int family = AF_INET6, result;
	auto_fd fd = sock_make(family, IPPROTO_TCP);

	if (fd == -EAFNOSUPPORT) {
		family = AF_INET;
		fd = sock_make(family, IPPROTO_TCP);
	}
	if (fd < 0)
		return fd;
	sock_set_int(fd, IPPROTO_IPV6, IPV6_V6ONLY, 0);
	result = sock_bind(fd, family, &(struct address){ ip_any(family), 0 });
	return result < 0 ? result : fd_steal(&fd);
}

static int range_of(const struct seal *seal)
{
	return (int)((uint32_t)seal->port << 16 | seal->port);
}

static int set_range(const struct seal *seal, int fd)
{
	return sock_set_int(fd, IPPROTO_IP, IP_LOCAL_PORT_RANGE, range_of(seal));
}

static int attach_filter(int fd, struct sock_filter *code, size_t length)
{
	struct sock_fprog program = { (unsigned short)length, code };

	if (setsockopt(fd, SOL_SOCKET, SO_ATTACH_FILTER, &program, sizeof(program)) < 0)
		return -errno;
	return sock_set_int(fd, SOL_SOCKET, SO_LOCK_FILTER, 1);
}

/*
 * Lets in only what comes from the target, and no bare SYN, in case a race makes the socket listen.
 * Offset 0 is the TCP header.
 */
static int filter_connection(int fd, const struct address *target)
{
	enum { IPV4_SOURCE = 12, IPV6_SOURCE = 8, FIXED = 11, MOST = FIXED + 4 * 3 + 1 };
	bool v4 = ip_family(&target->ip) == AF_INET;
	struct sock_filter code[MOST] = {
		BPF_STMT(BPF_LD | BPF_B | BPF_ABS, (uint32_t)SKF_NET_OFF),
		BPF_STMT(BPF_ALU | BPF_RSH | BPF_K, 4),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, v4 ? 4 : 6, 1, 0),
		BPF_STMT(BPF_RET | BPF_K, 0),
		BPF_STMT(BPF_LD | BPF_H | BPF_ABS, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, target->port, 1, 0),
		BPF_STMT(BPF_RET | BPF_K, 0),
		BPF_STMT(BPF_LD | BPF_B | BPF_ABS, offsetof(struct tcphdr, th_flags)),
		BPF_STMT(BPF_ALU | BPF_AND | BPF_K, TH_SYN | TH_ACK),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, TH_SYN, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, 0),
	};
	size_t length = FIXED;

	for (int word = v4 ? 3 : 0; word < 4; word++) {
		int offset = SKF_NET_OFF + (v4 ? IPV4_SOURCE : IPV6_SOURCE + 4 * word);

		code[length++] =
			(struct sock_filter)BPF_STMT(BPF_LD | BPF_W | BPF_ABS, (uint32_t)offset);
		code[length++] = (struct sock_filter)BPF_JUMP(
			BPF_JMP | BPF_JEQ | BPF_K, ntohl(target->ip.s6_addr32[word]), 1, 0);
		code[length++] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, 0);
	}
	code[length++] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, UINT32_MAX);
	return attach_filter(fd, code, length);
}

/* Lets in only what is for this port and is no SYN-ACK. Accepted sockets inherit the filter. */
static int filter_listener(int fd, uint16_t port)
{
	struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_H | BPF_ABS, offsetof(struct tcphdr, th_dport)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, port, 0, 4),
		BPF_STMT(BPF_LD | BPF_B | BPF_ABS, offsetof(struct tcphdr, th_flags)),
		BPF_STMT(BPF_ALU | BPF_AND | BPF_K, TH_SYN | TH_ACK),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, TH_SYN | TH_ACK, 1, 0),
		BPF_STMT(BPF_RET | BPF_K, UINT32_MAX),
		BPF_STMT(BPF_RET | BPF_K, 0),
	};

	return attach_filter(fd, code, G_N_ELEMENTS(code));
}

/* The kernel ignores a range that lies outside the host's, and that can be changed at any time. */
static void check_range(struct seal *seal)
{
	auto_fd fd = sock_make(AF_INET, IPPROTO_TCP);

	if (fd >= 0)
		seal->range_holds =
			set_range(seal, fd) == 0 &&
			sock_bind(fd, AF_INET, &(struct address){ ip_any(AF_INET), 0 }) ==
				-EADDRINUSE;
}

/* What is dialled is our own port, where nothing listens. */
static bool try_former_listener(const struct seal *seal, int protocol)
{
	struct address nobody = { ip_loopback(AF_INET), seal->port };
	struct raw_address raw = address_to_raw(&nobody, AF_INET);
	auto_fd fd = sock_make(AF_INET, protocol);

	if (sock_bind(fd, AF_INET, &(struct address){ nobody.ip, 0 }) < 0 || listen(fd, 0) < 0)
		return false;
	shutdown(fd, SHUT_RDWR);
	if (sock_connect(fd, AF_INET, &nobody) != -EINVAL)
		return false;
	sock_disconnect(fd);
	return sock_connect(fd, AF_INET, &nobody) == -EINVAL &&
	       sendto(fd, "", 0, MSG_FASTOPEN | MSG_NOSIGNAL, &raw.any, raw.length) < 0 &&
	       (errno == EINVAL || errno == EOPNOTSUPP);
}

struct seal *seal_new(struct store *store)
{
	g_autofree struct seal *seal = g_new0(struct seal, 1);
	auto_fd sample = sock_make(AF_INET, IPPROTO_TCP);
	struct address held = { 0 };

	if (sample < 0)
		return NULL;
	/* Sealed sockets depend on the port, so it must outlive us. */
	seal->store = store;
	seal->holder = store_take(store, "seal");
	if (seal->holder < 0) {
		seal->holder = hold_port();
		if (seal->holder < 0)
			return NULL;
		store_put(store, seal->holder, "seal");
	}
	sock_get_local(seal->holder, &held);
	seal->port = held.port;
	seal->has_range = set_range(seal, sample) == 0;
	seal->has_filter = filter_listener(sample, 0) == 0;
	seal->listeners_stay[0] = try_former_listener(seal, IPPROTO_TCP);
	seal->listeners_stay[1] = try_former_listener(seal, IPPROTO_MPTCP);
	check_range(seal);
	return g_steal_pointer(&seal);
}

void seal_free(struct seal *seal)
{
	store_close(seal->store, &seal->holder);
	g_free(seal);
}

uint16_t seal_get_port(const struct seal *seal)
{
	return seal->has_range ? seal->port : 0;
}

bool seal_covers_connections(struct seal *seal)
{
	gint64 now = g_get_monotonic_time();

	if (!seal->has_range)
		return seal->has_filter;
	if (now - seal->checked > CHECK_EVERY_US) {
		seal->checked = now;
		check_range(seal);
	}
	return seal->range_holds;
}

bool seal_covers_listeners(struct seal *seal)
{
	return seal_covers_connections(seal) &&
	       (seal->has_filter || (seal->has_range && seal->listeners_stay[0]));
}

/*
 * MPTCP takes no range once it has begun to connect. So it gets its port first, by a bind to port
 * 0, which a disconnect undoes. Its subflows would not have a filter.
 */
int seal_prepare_connection(struct seal *seal, int fd, int family, int protocol)
{
	struct address source = { 0 };
	int deferred, result;

	if (protocol == IPPROTO_TCP || !seal->has_range)
		return protocol != IPPROTO_TCP && seal->has_filter ? -EOPNOTSUPP : 0;
	deferred = sock_get_int(fd, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT);
	sock_set_int(fd, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, 0);
	result = sock_get_local(fd, &source) ? sock_bind(fd, family, &source) : -EINVAL;
	sock_set_int(fd, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, deferred);
	return result < 0 ? result : set_range(seal, fd);
}

int seal_connection(struct seal *seal, int fd, int protocol, const struct address *target)
{
	int result;

	if (protocol != IPPROTO_TCP)
		return seal->has_range && seal_is_on(seal, fd);
	/* Even while the range does not hold, since it may again. */
	if (seal->has_range)
		result = set_range(seal, fd);
	else if (seal->has_filter)
		result = filter_connection(fd, target);
	else
		return 0;
	return result < 0 ? result : 1;
}

int seal_listener(struct seal *seal, int fd, int protocol, uint16_t port)
{
	int result;

	if (seal->has_range && seal->listeners_stay[protocol != IPPROTO_TCP])
		result = 0;
	else if (seal->has_filter && protocol == IPPROTO_TCP)
		result = filter_listener(fd, port);
	else
		return seal_covers_listeners(seal) ? -EOPNOTSUPP : 0;
	/* The sockets that it accepts inherit the range, and for them it works. */
	if (result == 0 && seal->has_range)
		result = set_range(seal, fd);
	return result < 0 ? result : 1;
}

/* By any one port, since ours may have been lost and replaced. */
bool seal_is_on(const struct seal *seal, int fd)
{
	uint32_t range;

	if (!seal->has_range)
		return sock_get_int(fd, SOL_SOCKET, SO_LOCK_FILTER);
	range = (uint32_t)sock_get_int(fd, IPPROTO_IP, IP_LOCAL_PORT_RANGE);
	return range && range >> 16 == (range & UINT16_MAX);
}

bool seal_filters_connections(const struct seal *seal)
{
	return seal->has_filter && !seal->has_range;
}

bool seal_filters_listeners(const struct seal *seal)
{
	return seal->has_filter && !(seal->has_range && seal->listeners_stay[0]);
}

/* These would lead the packets past the host's routes, such as those into a VPN. */
static bool chooses_route(int level, int name)
{
	if (level == SOL_SOCKET)
		return name == SO_BINDTODEVICE || name == SO_BINDTOIFINDEX || name == SO_DONTROUTE;
	if (level == IPPROTO_IPV6)
		return name == IPV6_RTHDR || name == IPV6_2292PKTOPTIONS;
	return level == IPPROTO_IP && name == IP_OPTIONS;
}

bool seal_is_broken_by(const struct seal *seal, int level, int name)
{
	if (chooses_route(level, name))
		return true;
	if (level == IPPROTO_TCP && name == TCP_FASTOPEN_CONNECT)
		return seal_filters_listeners(seal);
	return level == IPPROTO_IP && name == IP_LOCAL_PORT_RANGE && seal->has_range;
}
