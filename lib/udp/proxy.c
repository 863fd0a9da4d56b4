/*
 * A proxy is a host socket of ours that does the outside half of the work for a UDP socket in the
 * container. What it receives goes in through a raw socket, so the sender's address is kept. Like
 * an entry in a NAT, it ends when it has been idle.
 */
#include "udp/proxy.h"

#include <linux/filter.h>
#include <netinet/udp.h>

#include "datagrams/batch.h"
#include "network/network.h"
#include "ports/relay.h"
#include "sys/fd.h"
#include "sys/label.h"
#include "sys/loop.h"
#include "udp/guard.h"

enum { UNREAD_BATCHES = 16 };

struct proxy {
	uint64_t cookie; /* of the container's socket; first, as the key */
	struct proxies *proxies;
	struct address inside;
	int fd;
	struct watch *watch;
	struct timer *timer;
	gint64 used;
};

struct proxies {
	struct b4ns_container *container;
	GHashTable *all; /* a set */
	struct guards *guards;
	int raw[2]; /* by IPv6 */
};

static void proxy_free(void *data)
{
	struct proxy *proxy = data;

	watch_free(proxy->watch);
	timer_cancel(&proxy->timer);
	fd_clear(&proxy->fd);
	g_free(proxy);
}

struct proxies *proxies_new(struct b4ns_container *container)
{
	struct proxies *proxies = g_new(struct proxies, 1);

	*proxies = (struct proxies){ container,
				     g_hash_table_new_full(g_int64_hash, g_int64_equal, proxy_free,
							   NULL),
				     guards_new(container),
				     { -1, -1 } };
	return proxies;
}

void proxies_free(struct proxies *proxies)
{
	g_hash_table_unref(proxies->all);
	guards_free(proxies->guards);
	fd_clear(&proxies->raw[0]);
	fd_clear(&proxies->raw[1]);
	g_free(proxies);
}

struct guards *proxies_get_guards(const struct proxies *proxies)
{
	return proxies->guards;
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

static void inject(const struct proxy *proxy, const struct datagram *datagram)
{
	struct network *network = proxy->proxies->container->network;
	int family = ip_family(&datagram->peer.ip), *raw = &proxy->proxies->raw[family == AF_INET6];
	struct udphdr header = { .uh_sport = htons(datagram->peer.port),
				 .uh_dport = htons(proxy->inside.port),
				 .uh_ulen = htons(
					 (uint16_t)(sizeof(header) + datagram->data.iov_len)) };
	struct iovec pieces[] = { { &header, sizeof(header) }, datagram->data };
	struct address to = { proxy->inside.ip, 0 };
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

static bool pass_batch(const struct proxy *proxy)
{
	struct datagram batch[DATAGRAM_BATCH];
	size_t count =
		datagrams_receive(&proxy->proxies->container->relays->datagrams, proxy->fd, batch);

	for (size_t i = 0; i < count; i++)
		inject(proxy, &batch[i]);
	return count == DATAGRAM_BATCH;
}

static void on_ready(void *data, G_GNUC_UNUSED uint32_t events)
{
	pass_batch(data);
}

static void expire(void *data)
{
	struct proxy *proxy = data;

	if (g_get_monotonic_time() - proxy->used >= FLOW_IDLE_US)
		g_hash_table_remove(proxy->proxies->all, proxy);
	else
		timer_start(proxy->proxies->container->loop, &proxy->timer,
			    proxy->used + FLOW_IDLE_US, expire, proxy);
}

/* Short-lived sockets leave their proxies behind, so at the limit the longest idle makes room. */
static void make_room(struct proxies *proxies)
{
	const struct proxy *oldest = NULL;
	GHashTableIter iterator;
	void *key;

	if (g_hash_table_size(proxies->all) < MAX_FLOWS)
		return;
	g_hash_table_iter_init(&iterator, proxies->all);
	while (g_hash_table_iter_next(&iterator, &key, NULL))
		if (!oldest || ((struct proxy *)key)->used < oldest->used)
			oldest = key;
	g_hash_table_remove(proxies->all, oldest);
}

void proxies_add(struct proxies *proxies, const struct sock *inside, int *fd, bool stays)
{
	struct proxy *proxy = g_new(struct proxy, 1);

	make_room(proxies);
	*proxy = (struct proxy){ inside->cookie, proxies, .fd = fd_steal(fd),
				 .used = g_get_monotonic_time() };
	datagrams_make_plain(proxy->fd);
	if (sock_get_local(inside->fd, &proxy->inside) && proxy->inside.port)
		proxy->watch = watch_new(proxies->container->loop, WATCH_EVENTS, proxy->fd, EPOLLIN,
					 on_ready, proxy);
	for (int i = 0; proxy->watch && i < UNREAD_BATCHES && pass_batch(proxy);)
		i++;
	if (!proxy->watch || !stays) {
		proxy_free(proxy);
		return;
	}
	g_hash_table_add(proxies->all, proxy);
	expire(proxy);
}

int proxies_get(struct proxies *proxies, const struct sock *inside, bool may_make)
{
	struct proxy *proxy = g_hash_table_lookup(proxies->all, &inside->cookie);

	if (!proxy && may_make) {
		auto_fd fd = label_make_like(inside->fd, inside->family, IPPROTO_UDP);

		/* As its own first send would have done. */
		if (!inside->local.port)
			sock_bind(inside->fd, inside->family, &inside->local);
		proxies_add(proxies, inside, &fd, true);
		proxy = g_hash_table_lookup(proxies->all, &inside->cookie);
	}
	if (!proxy)
		return -ENOENT;
	proxy->used = g_get_monotonic_time();
	return proxy->fd;
}
