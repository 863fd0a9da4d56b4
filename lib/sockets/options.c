/*
 * Option replay: we read the options back, and set those that differ from a new socket's. That new
 * socket is the host's, so the container's own sysctls carry over.
 *
 * Reading all of them would be the largest cost of a switch. So setting a rare one is trapped, and
 * those are read only once the container has used them. A sysctl changes an option with no call at
 * all, so those that have one are read too, unless the container is connecting in quick succession.
 * Once a second we read every one, to learn what a process without our profile sets.
 */
#include "sockets/options.h"

#include <linux/sock_diag.h>
#include <netinet/udp.h>
#include <string.h>

#include "model/container.h"
#include "policy/traps.h"
#include "sockets/records.h"
#include "sys/fd.h"
#include "sys/kernel.h"
#include "sys/lock.h"

enum {
	VALUE_SIZE = 16,
	BASELINE_LIFE_US = G_USEC_PER_SEC, /* sysctls can change */
	READ_ALL_EVERY_US = G_USEC_PER_SEC,
	READ_SYSCTLS_EVERY_US = 100 * 1000, /* on average, at most */
	READ_SYSCTLS_IN_A_ROW = 10,
	LOCK_SNDBUF = 1,
	LOCK_RCVBUF = 2,
};

enum option_flag {
	STAYS = 1 << 0,	  /* it is about one namespace, needs privilege, or would bend the route */
	DRIFTS = 1 << 1,  /* a connection changes what is read back */
	FOLLOWS = 1 << 2, /* setting the row above changes this one */
	SYSCTL = 1 << 3,  /* its default is a sysctl of the network namespace */
	EARLY = 1 << 4,	  /* it has done its work once the handshake is over */
};

/* Which of the options whose setting is trapped are read. */
enum extent { READ_ALL, READ_USED_AND_SYSCTLS, READ_USED };

struct option {
	const char *text;
	int level, name;
	socklen_t size;
	unsigned int flags;
};

#define SIZED(level, name, size, flags)         \
	{                                       \
#name, level, name, size, flags \
	}
#define INT(level, name, flags)                        \
	{                                              \
#name, level, name, sizeof(int), flags \
	}

static const struct option options[] = {
	INT(IPPROTO_IPV6, IPV6_V6ONLY, SYSCTL | EARLY),
	INT(IPPROTO_IPV6, IPV6_TCLASS, 0),
	INT(IPPROTO_IPV6, IPV6_UNICAST_HOPS, DRIFTS | SYSCTL),
	INT(IPPROTO_IPV6, IPV6_MINHOPCOUNT, 0),
	INT(IPPROTO_IPV6, IPV6_MTU_DISCOVER, 0),
	INT(IPPROTO_IPV6, IPV6_DONTFRAG, 0),
	INT(IPPROTO_IPV6, IPV6_RECVERR, 0),
	INT(IPPROTO_IPV6, IPV6_RECVPKTINFO, 0),
	INT(IPPROTO_IPV6, IPV6_RECVHOPLIMIT, 0),
	INT(IPPROTO_IPV6, IPV6_RECVTCLASS, 0),
	INT(IPPROTO_IPV6, IPV6_RECVORIGDSTADDR, 0),
	INT(IPPROTO_IPV6, IPV6_RECVPATHMTU, 0),
	INT(IPPROTO_IPV6, IPV6_AUTOFLOWLABEL, SYSCTL),
	INT(IPPROTO_IPV6, IPV6_ADDR_PREFERENCES, STAYS),
	INT(IPPROTO_IPV6, IPV6_FLOWINFO_SEND, STAYS),

	INT(IPPROTO_IP, IP_TOS, 0),
	INT(SOL_SOCKET, SO_PRIORITY, FOLLOWS),
	INT(IPPROTO_IP, IP_TTL, SYSCTL),
	INT(IPPROTO_IP, IP_MINTTL, 0),
	INT(IPPROTO_IP, IP_MTU_DISCOVER, SYSCTL),
	INT(IPPROTO_IP, IP_RECVERR, 0),
	INT(IPPROTO_IP, IP_PKTINFO, 0),
	INT(IPPROTO_IP, IP_RECVTOS, 0),
	INT(IPPROTO_IP, IP_RECVTTL, 0),
	INT(IPPROTO_IP, IP_RECVORIGDSTADDR, 0),
	INT(IPPROTO_IP, IP_MULTICAST_ALL, 0),
	INT(IPPROTO_IP, IP_FREEBIND, EARLY),
	INT(IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, EARLY),
	INT(IPPROTO_IP, IP_LOCAL_PORT_RANGE, STAYS),
	INT(IPPROTO_IP, IP_TRANSPARENT, STAYS),
	INT(IPPROTO_IP, IP_OPTIONS, STAYS),

	INT(SOL_SOCKET, SO_KEEPALIVE, 0),
	SIZED(SOL_SOCKET, SO_LINGER, sizeof(struct linger), 0),
	SIZED(SOL_SOCKET, SO_RCVTIMEO, sizeof(struct timeval), 0),
	SIZED(SOL_SOCKET, SO_SNDTIMEO, sizeof(struct timeval), 0),
	INT(SOL_SOCKET, SO_RCVLOWAT, 0),
	INT(SOL_SOCKET, SO_OOBINLINE, 0),
	INT(SOL_SOCKET, SO_BROADCAST, 0),
	INT(SOL_SOCKET, SO_TIMESTAMP, 0),
	INT(SOL_SOCKET, SO_TIMESTAMPNS, 0),
	INT(SOL_SOCKET, SO_TIMESTAMPING, 0),
	INT(SOL_SOCKET, SO_SELECT_ERR_QUEUE, 0),
	INT(SOL_SOCKET, SO_RXQ_OVFL, 0),
	SIZED(SOL_SOCKET, SO_TXTIME, 2 * sizeof(int), 0),
	INT(SOL_SOCKET, SO_ZEROCOPY, 0),
	SIZED(SOL_SOCKET, SO_MAX_PACING_RATE, sizeof(long), 0),
	INT(SOL_SOCKET, SO_BUSY_POLL, 0),
	INT(SOL_SOCKET, SO_INCOMING_CPU, DRIFTS | EARLY),
	INT(SOL_SOCKET, SO_PEEK_OFF, DRIFTS),
	INT(SOL_SOCKET, SO_BINDTOIFINDEX, STAYS),
	INT(SOL_SOCKET, SO_MARK, STAYS),
	INT(SOL_SOCKET, SO_DONTROUTE, STAYS),

	INT(IPPROTO_TCP, TCP_NODELAY, 0),
	INT(IPPROTO_TCP, TCP_CORK, 0),
	INT(IPPROTO_TCP, TCP_MAXSEG, DRIFTS),
	INT(IPPROTO_TCP, TCP_KEEPIDLE, SYSCTL),
	INT(IPPROTO_TCP, TCP_KEEPINTVL, SYSCTL),
	INT(IPPROTO_TCP, TCP_KEEPCNT, SYSCTL),
	INT(IPPROTO_TCP, TCP_SYNCNT, SYSCTL | EARLY),
	INT(IPPROTO_TCP, TCP_LINGER2, SYSCTL),
	INT(IPPROTO_TCP, TCP_DEFER_ACCEPT, EARLY),
	INT(IPPROTO_TCP, TCP_WINDOW_CLAMP, DRIFTS),
	INT(IPPROTO_TCP, TCP_QUICKACK, DRIFTS),
	SIZED(IPPROTO_TCP, TCP_CONGESTION, VALUE_SIZE, SYSCTL),
	INT(IPPROTO_TCP, TCP_USER_TIMEOUT, 0),
	INT(IPPROTO_TCP, TCP_NOTSENT_LOWAT, 0),
	INT(IPPROTO_TCP, TCP_THIN_LINEAR_TIMEOUTS, 0),
	INT(IPPROTO_TCP, TCP_FASTOPEN, EARLY),
	INT(IPPROTO_TCP, TCP_FASTOPEN_CONNECT, EARLY),
	INT(IPPROTO_TCP, TCP_FASTOPEN_NO_COOKIE, EARLY),
	INT(IPPROTO_TCP, TCP_SAVE_SYN, 0),
	INT(IPPROTO_TCP, TCP_INQ, 0),
	INT(IPPROTO_TCP, TCP_RTO_MAX_MS, SYSCTL),
	INT(IPPROTO_TCP, TCP_RTO_MIN_US, SYSCTL),
	INT(IPPROTO_TCP, TCP_DELACK_MAX_US, 0),
	INT(IPPROTO_TCP, TCP_REPAIR, STAYS),

	INT(IPPROTO_UDP, UDP_CORK, 0),
	INT(IPPROTO_UDP, UDP_SEGMENT, 0),
	INT(IPPROTO_UDP, UDP_GRO, 0),
};

struct value {
	bool readable;
	socklen_t length;
	char bytes[VALUE_SIZE];
};

/* The options of a new socket of one kind. */
struct baseline {
	gint64 expires;
	struct value values[G_N_ELEMENTS(options)];
	bool trapped[G_N_ELEMENTS(options)];
	int rcvbuf, sndbuf;
};

struct baselines {
	pthread_mutex_t lock;
	struct baseline *kinds[2][3]; /* by IPv6; for TCP, MPTCP and UDP. They count references. */
};

struct replays {
	gint64 next_read_all;
	gint64 paid_until; /* each reading of the sysctls takes its share of the time */
};

struct replay {
	int from, to;
	unsigned int skip; /* enum option_flag */
	b4ns_option_fn report;
	void *data;
	int missed;
	struct state *state; /* learns which options are in use; may be NULL */
	enum extent extent;
	struct replayed found;
};

struct baselines *baselines_new(void)
{
	struct baselines *baselines = g_new0(struct baselines, 1);

	baselines->lock = MUTEX_INIT;
	return baselines;
}

void baselines_free(struct baselines *baselines)
{
	for (size_t i = 0; i < 6; i++)
		g_clear_pointer(&baselines->kinds[i / 3][i % 3], g_atomic_rc_box_release);
	g_free(baselines);
}

struct replays *replays_new(void)
{
	return g_new0(struct replays, 1);
}

static struct value read_value(int fd, const struct option *option)
{
	struct value value = { .length = option->size };

	value.readable =
		getsockopt(fd, option->level, option->name, value.bytes, &value.length) == 0;
	return value;
}

static int read_baseline(struct baseline *baseline, int family, int type, int protocol)
{
	auto_fd fresh = socket(family, type | SOCK_CLOEXEC, protocol);

	if (fresh < 0)
		return -errno;
	for (size_t i = 0; i < G_N_ELEMENTS(options); i++) {
		const uint64_t args[6] = { 0, (uint64_t)options[i].level,
					   (uint64_t)options[i].name };

		baseline->values[i] = read_value(fresh, &options[i]);
		baseline->trapped[i] = trap_matches(CALL_SETSOCKOPT, args);
	}
	baseline->rcvbuf = sock_get_int(fresh, SOL_SOCKET, SO_RCVBUF);
	baseline->sndbuf = sock_get_int(fresh, SOL_SOCKET, SO_SNDBUF);
	baseline->expires = g_get_monotonic_time() + BASELINE_LIFE_US;
	return 0;
}

typedef struct baseline baseline_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(baseline_t, g_atomic_rc_box_release)

/* Returns a new reference, or NULL. */
static struct baseline *find_baseline(struct baselines *baselines, const struct sock *sock)
{
	WITH_LOCK(&baselines->lock);
	struct baseline **known =
		&baselines->kinds[sock->family == AF_INET6]
				 [sock_is_udp(sock) ? 2 : sock->protocol == IPPROTO_MPTCP];

	if (!*known || (*known)->expires < g_get_monotonic_time()) {
		g_autoptr(baseline_t) fresh = g_atomic_rc_box_new0(struct baseline);

		if (read_baseline(fresh, sock->family, sock->type, sock->protocol) == 0) {
			g_clear_pointer(known, g_atomic_rc_box_release);
			*known = g_steal_pointer(&fresh);
		}
	}
	return *known ? g_atomic_rc_box_acquire(*known) : NULL;
}

static uint8_t *used_byte(struct state *state, const struct option *option)
{
	int level = option->level == SOL_SOCKET	  ? 0 :
		    option->level == IPPROTO_IP	  ? 1 :
		    option->level != IPPROTO_IPV6 ? 2 :
						    3;

	return &state->options_used[level]
				   [(size_t)option->name / 8 % G_N_ELEMENTS(*state->options_used)];
}

static bool is_used(struct state *state, const struct option *option)
{
	return *used_byte(state, option) & 1U << option->name % 8;
}

static void set_used(struct state *state, const struct option *option)
{
	*used_byte(state, option) |= (uint8_t)(1U << option->name % 8);
}

bool options_note(struct b4ns_container *container, int level, int name)
{
	for (size_t i = 0; i < G_N_ELEMENTS(options); i++) {
		if (options[i].level == level && options[i].name == name) {
			set_used(container->state, &options[i]);
			return true;
		}
	}
	/* Other ways to set what is always read. */
	return level == SOL_SOCKET &&
	       (name == SO_RCVTIMEO_NEW || name == SO_SNDTIMEO_NEW || name == SO_BUF_LOCK ||
		name == SO_RCVBUFFORCE || name == SO_SNDBUFFORCE);
}

static void check(struct replay *replay, const char *option, int result)
{
	if (result >= 0)
		return;
	replay->missed++;
	if (replay->report)
		replay->report(option, -result, replay->data);
}

static bool may_differ(const struct replay *replay, const struct option *option)
{
	return replay->extent == READ_ALL || is_used(replay->state, option) ||
	       (replay->extent == READ_USED_AND_SYSCTLS && (option->flags & SYSCTL));
}

static void replay_table(struct replay *replay, const struct baseline *baseline)
{
	bool set_previous = false;

	for (size_t i = 0; i < G_N_ELEMENTS(options); i++) {
		const struct option *option = &options[i];
		const struct value *usual = &baseline->values[i];
		struct value value = { 0 };

		if (usual->readable && !(option->flags & replay->skip) &&
		    (!baseline->trapped[i] || may_differ(replay, option))) {
			value = read_value(replay->from, option);
			/* Only a raw socket that passes for TCP lacks this one. */
			if (!value.readable && option->level == IPPROTO_TCP &&
			    option->name == TCP_NODELAY)
				check(replay, option->text, -ENOPROTOOPT);
		}
		set_previous =
			value.readable && ((set_previous && (option->flags & FOLLOWS)) ||
					   value.length != usual->length ||
					   memcmp(value.bytes, usual->bytes, VALUE_SIZE) != 0);
		if (!set_previous)
			continue;
		replay->found.options++;
		replay->found.has_timeout |=
			option->level == SOL_SOCKET && option->name == SO_SNDTIMEO;
		replay->found.delays_acks |=
			option->level == IPPROTO_TCP &&
			(option->name == TCP_QUICKACK || option->name == TCP_DEFER_ACCEPT);
		if (replay->state)
			set_used(replay->state, option);
		check(replay, option->text,
		      option->flags & STAYS ?
			      -EXDEV :
			      or_errno(setsockopt(replay->to, option->level, option->name,
						  value.bytes, value.length)));
	}
}

/* The kernel doubles what is set, and stops tuning a buffer once it has been set. */
static void replay_buffers(struct replay *replay, const struct baseline *baseline)
{
	uint32_t memory[SK_MEMINFO_VARS] = { 0 };
	int locks = -1, rcvbuf, sndbuf;
	socklen_t length = sizeof(locks);

	if (getsockopt(replay->from, SOL_SOCKET, SO_BUF_LOCK, &locks, &length) == 0 && !locks &&
	    replay->extent != READ_ALL)
		return;
	length = sizeof(memory);
	getsockopt(replay->from, SOL_SOCKET, SO_MEMINFO, memory, &length);
	rcvbuf = (int)memory[SK_MEMINFO_RCVBUF];
	sndbuf = (int)memory[SK_MEMINFO_SNDBUF];
	if (locks < 0) /* before Linux 5.15 */
		locks = replay->skip & DRIFTS ?
				0 :
				(rcvbuf != baseline->rcvbuf ? LOCK_RCVBUF : 0) |
					(sndbuf != baseline->sndbuf ? LOCK_SNDBUF : 0);
	replay->found.options += locks != 0;
	if (locks & LOCK_RCVBUF)
		check(replay, "SO_RCVBUF",
		      sock_set_int(replay->to, SOL_SOCKET, SO_RCVBUF, rcvbuf / 2));
	if (locks & LOCK_SNDBUF)
		check(replay, "SO_SNDBUF",
		      sock_set_int(replay->to, SOL_SOCKET, SO_SNDBUF, sndbuf / 2));

	/* What cannot be read back is charged to the socket, which is how we see it. */
	if (memory[SK_MEMINFO_OPTMEM] && !(replay->skip & STAYS))
		check(replay, "a key, filter or extension header", -EOPNOTSUPP);
}

static void replay_all(struct replay *replay, const struct baseline *baseline)
{
	replay_buffers(replay, baseline);
	replay_table(replay, baseline);
}

static void remember_missed(const char *option, G_GNUC_UNUSED int error, void *data)
{
	*(const char **)data = option;
}

static enum extent choose_extent(struct replays *replays)
{
	gint64 now = g_get_monotonic_time();
	gint64 until = MAX(replays->paid_until, now) + READ_SYSCTLS_EVERY_US;

	if (until - now > (gint64)READ_SYSCTLS_IN_A_ROW * READ_SYSCTLS_EVERY_US)
		return READ_USED;
	replays->paid_until = until;
	if (now < replays->next_read_all)
		return READ_USED_AND_SYSCTLS;
	replays->next_read_all = now + READ_ALL_EVERY_US;
	return READ_ALL;
}

static const char *replay_unused(struct b4ns_container *container, const struct sock *from, int to,
				 unsigned int skip, struct replayed *found)
{
	g_autoptr(baseline_t) baseline = find_baseline(container->context->baselines, from);
	const struct record *record = records_find(container->records, from->cookie);
	const char *missed = NULL;
	struct replay replay = { from->fd,
				 to,
				 skip,
				 .report = remember_missed,
				 .data = (void *)&missed,
				 .state = container->state,
				 .extent = choose_extent(container->replays) };

	if (!baseline || (record && (record->flags & RECORD_ODD_OPTION)))
		return "an option that cannot be read back";
	replay_all(&replay, baseline);
	if (found)
		*found = replay.found;
	return missed;
}

const char *options_replay(struct b4ns_container *container, const struct sock *from, int to,
			   struct replayed *found)
{
	return replay_unused(container, from, to, 0, found);
}

int options_inherit(struct b4ns_container *container, const struct sock *listener, int client)
{
	struct replayed found;

	return replay_unused(container, listener, client, EARLY, &found) ? -1 : found.options;
}

void options_replay_reuse(int from, int to)
{
	if (sock_get_int(from, SOL_SOCKET, SO_REUSEADDR))
		sock_set_int(to, SOL_SOCKET, SO_REUSEADDR, 1);
	if (sock_get_int(from, SOL_SOCKET, SO_REUSEPORT))
		sock_set_int(to, SOL_SOCKET, SO_REUSEPORT, 1);
}

void options_replay_used(struct baselines *baselines, const struct sock *from, int to)
{
	g_autoptr(baseline_t) baseline = find_baseline(baselines, from);

	if (baseline)
		replay_all(&(struct replay){ from->fd, to, .skip = STAYS | DRIFTS }, baseline);
}

int b4ns_options_copy(int from, int to, b4ns_option_fn missed, void *data)
{
	struct replay replay = { from, to, .report = missed, .data = data };
	struct baseline baseline = { 0 };
	int type, result;
	socklen_t length = sizeof(type);

	if (getsockopt(to, SOL_SOCKET, SO_TYPE, &type, &length) < 0 ||
	    getsockopt(from, SOL_SOCKET, SO_TYPE, &type, &length) < 0)
		return -errno;
	result = read_baseline(&baseline, sock_get_int(from, SOL_SOCKET, SO_DOMAIN), type,
			       sock_get_int(from, SOL_SOCKET, SO_PROTOCOL));
	if (result < 0)
		return result;
	replay_all(&replay, &baseline);
	options_replay_reuse(from, to);
	return replay.missed;
}
