/*
 * A twin is a host socket of ours that does the outside half of the work for a UDP socket in the
 * container. What it receives goes in through a raw socket, so the sender's address is kept. Like
 * an entry in a NAT, it ends when it has been idle.
 */
#include "switch/twin.h"

#include <linux/filter.h>
#include <netinet/udp.h>

#include "context.h"
#include "fd.h"
#include "loop.h"
#include "network/network.h"
#include "peers/datagrams.h"

enum { UNREAD_BATCHES = 16 };

struct twin {
	uint64_t cookie; /* of the container's socket; first, as the key */
	struct twins *twins;
	struct address inside;
	int fd;
	struct watch *watch;
	struct timer *timer;
	gint64 used;
};

struct twins {
	struct b4ns_container *container;
	GHashTable *all; /* a set */
	int raw[2];	 /* by IPv6 */
};

static void twin_free(void *data)
{
	struct twin *twin = data;

	watch_free(twin->watch);
	timer_cancel(&twin->timer);
	fd_clear(&twin->fd);
	g_free(twin);
}

struct twins *twins_new(struct b4ns_container *container)
{
	struct twins *twins = g_new(struct twins, 1);

	*twins =
		(struct twins){ container,
				g_hash_table_new_full(g_int64_hash, g_int64_equal, twin_free, NULL),
				{ -1, -1 } };
	return twins;
}

void twins_free(struct twins *twins)
{
	g_hash_table_unref(twins->all);
	fd_clear(&twins->raw[0]);
	fd_clear(&twins->raw[1]);
	g_free(twins);
}

/* Runs in the container's namespace. The filter spares us a copy of all its datagrams. */
static int open_raw(void *data)
{
	struct sock_filter nothing = BPF_STMT(BPF_RET | BPF_K, 0);
	struct sock_fprog filter = { 1, &nothing };
	int family = *(int *)data;
	int fd = socket(family, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, IPPROTO_UDP);

	if (fd < 0)
		return -errno;
	setsockopt(fd, SOL_SOCKET, SO_ATTACH_FILTER, &filter, sizeof(filter));
	if (family == AF_INET) {
		sock_set_int(fd, IPPROTO_IP, IP_TRANSPARENT, 1);
	} else {
		sock_set_int(fd, IPPROTO_IPV6, IPV6_TRANSPARENT, 1);
		sock_set_int(fd, IPPROTO_IPV6, IPV6_CHECKSUM, offsetof(struct udphdr, uh_sum));
	}
	return fd;
}

static void inject(const struct twin *twin, const struct datagram *datagram)
{
	struct network *network = twin->twins->container->network;
	int family = ip_family(&datagram->peer.ip), *raw = &twin->twins->raw[family == AF_INET6];
	struct udphdr header = { .uh_sport = htons(datagram->peer.port),
				 .uh_dport = htons(twin->inside.port),
				 .uh_ulen = htons(
					 (uint16_t)(sizeof(header) + datagram->data.iov_len)) };
	struct iovec pieces[] = { { &header, sizeof(header) }, datagram->data };
	struct address to = { twin->inside.ip, 0 };
	union datagram_control control;
	struct raw_address name;
	struct msghdr message = { &name, .msg_iov = pieces, .msg_iovlen = G_N_ELEMENTS(pieces) };

	if (ip_is_any(&to.ip))
		to.ip = network_own_address(network, family);
	if (*raw < 0)
		*raw = network_run(network, open_raw, &family, sizeof(family));
	name = address_to_raw(&to, family);
	message.msg_namelen = name.length;
	datagram_set_source(&message, &control, family, &datagram->peer.ip);
	sendmsg(*raw, &message, 0);
}

static bool pass_batch(const struct twin *twin)
{
	struct datagram batch[DATAGRAM_BATCH];
	size_t count = datagrams_receive(twin->twins->container->context, twin->fd, batch);

	for (size_t i = 0; i < count; i++)
		inject(twin, &batch[i]);
	return count == DATAGRAM_BATCH;
}

static void on_ready(void *data, G_GNUC_UNUSED uint32_t events)
{
	pass_batch(data);
}

static void expire(void *data)
{
	struct twin *twin = data;

	if (g_get_monotonic_time() - twin->used >= FLOW_IDLE_US)
		g_hash_table_remove(twin->twins->all, twin);
	else
		timer_start(twin->twins->container->context->loop, &twin->timer,
			    twin->used + FLOW_IDLE_US, expire, twin);
}

/* Short-lived sockets leave their twins behind, so at the limit the longest idle makes room. */
static void make_room(struct twins *twins)
{
	const struct twin *oldest = NULL;
	GHashTableIter iterator;
	void *key;

	if (g_hash_table_size(twins->all) < MAX_FLOWS)
		return;
	g_hash_table_iter_init(&iterator, twins->all);
	while (g_hash_table_iter_next(&iterator, &key, NULL))
		if (!oldest || ((struct twin *)key)->used < oldest->used)
			oldest = key;
	g_hash_table_remove(twins->all, oldest);
}

void twins_add(struct twins *twins, const struct sock *inside, int *fd, bool stays)
{
	struct twin *twin = g_new(struct twin, 1);

	make_room(twins);
	*twin = (struct twin){ inside->cookie, twins, .fd = fd_steal(fd),
			       .used = g_get_monotonic_time() };
	datagrams_make_plain(twin->fd);
	if (sock_get_local(inside->fd, &twin->inside) && twin->inside.port)
		twin->watch = watch_new(twins->container->context->loop, WATCH_CHORE, twin->fd,
					EPOLLIN, on_ready, twin);
	for (int i = 0; twin->watch && i < UNREAD_BATCHES && pass_batch(twin);)
		i++;
	if (!twin->watch || !stays) {
		twin_free(twin);
		return;
	}
	g_hash_table_add(twins->all, twin);
	expire(twin);
}

int twins_get(struct twins *twins, const struct sock *inside, bool may_make)
{
	struct twin *twin = g_hash_table_lookup(twins->all, &inside->cookie);

	if (!twin && may_make) {
		auto_fd fd = sock_make(inside->family, IPPROTO_UDP);

		/* As its own first send would have done. */
		if (!inside->local.port)
			sock_bind(inside->fd, inside->family, &inside->local);
		twins_add(twins, inside, &fd, true);
		twin = g_hash_table_lookup(twins->all, &inside->cookie);
	}
	if (!twin)
		return -ENOENT;
	twin->used = g_get_monotonic_time();
	return twin->fd;
}
