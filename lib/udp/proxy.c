/*
 * A proxy is a host socket of ours that does the outside half of the work for a UDP socket in the
 * container. What it receives goes in through a raw socket, so the sender's address is kept.
 */
#include "udp/proxy.h"

#include <linux/filter.h>
#include <netinet/udp.h>

#include "datagrams/batch.h"
#include "datagrams/table.h"
#include "network/network.h"
#include "ports/relay.h"
#include "sys/fd.h"
#include "sys/label.h"
#include "udp/guard.h"

enum { UNREAD_BATCHES = 16 };

struct proxies {
	struct flow_table table; /* first, so that a flow leads here */
	unsigned int count;
	struct guards *guards;
	int raw[2]; /* by IPv6 */
};

struct proxies *proxies_new(struct b4ns_container *container)
{
	struct proxies *proxies = g_new(struct proxies, 1);

	*proxies = (struct proxies){
		flow_table_make(container, &proxies->count), 0, guards_new(container), { -1, -1 }
	};
	return proxies;
}

void proxies_free(struct proxies *proxies)
{
	flow_table_clear(&proxies->table);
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

static void inject(struct proxies *proxies, const struct flow *proxy,
		   const struct datagram *datagram)
{
	struct network *network = proxies->table.container->network;
	int family = ip_family(&datagram->peer.ip), *raw = &proxies->raw[family == AF_INET6];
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

static bool pass_batch(struct proxies *proxies, const struct flow *proxy)
{
	struct datagram batch[DATAGRAM_BATCH];
	size_t count =
		datagrams_receive(&proxies->table.container->relays->datagrams, proxy->fd, batch);

	for (size_t i = 0; i < count; i++)
		inject(proxies, proxy, &batch[i]);
	return count == DATAGRAM_BATCH;
}

static void on_ready(void *proxy, G_GNUC_UNUSED uint32_t events)
{
	pass_batch((struct proxies *)((struct flow *)proxy)->table, proxy);
}

void proxies_add(struct proxies *proxies, const struct sock *inside, int *fd, bool stays)
{
	struct flow proxy = { .cookie = inside->cookie, .fd = fd_steal(fd) };
	bool is_usable =
		proxy.fd >= 0 && sock_get_local(inside->fd, &proxy.inside) && proxy.inside.port;

	datagrams_make_plain(proxy.fd);
	for (int i = 0; is_usable && i < UNREAD_BATCHES && pass_batch(proxies, &proxy);)
		i++;
	if (is_usable && stays)
		flow_table_add(&proxies->table, &proxy, on_ready);
	else
		fd_clear(&proxy.fd);
}

int proxies_get(struct proxies *proxies, const struct sock *inside, bool may_make)
{
	struct flow key = { .cookie = inside->cookie };
	struct flow *proxy = g_hash_table_lookup(proxies->table.set, &key);

	if (!proxy && may_make) {
		auto_fd fd = label_make_like(inside->fd, inside->family, IPPROTO_UDP);

		/* As its own first send would have done. */
		if (!inside->local.port)
			sock_bind(inside->fd, inside->family, &inside->local);
		proxies_add(proxies, inside, &fd, true);
		proxy = g_hash_table_lookup(proxies->table.set, &key);
	}
	if (!proxy)
		return -ENOENT;
	flow_touch(proxy);
	return proxy->fd;
}
