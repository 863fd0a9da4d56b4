/* Relays a UDP port. Each client gets a socket towards the server, so that replies find it. */
#include "datagrams/flows.h"

#include <netinet/udp.h>

#include "datagrams/batch.h"
#include "model/event.h"
#include "sys/fd.h"
#include "sys/loop.h"
#include "sys/sock.h"

struct flow {
	struct address client; /* first, for the hash */
	struct in6_addr dialled;
	struct flows *flows;
	int fd;
	struct watch *watch;
	gint64 used;
	GList link;
};

struct flows {
	struct b4ns_container *container;
	struct datagrams *shared;
	int fd, family;
	struct address own;
	flow_dial_fn dial;
	void *data;
	struct watch *watch;
	struct timer *timer;
	GHashTable *by_client; /* a set */
	GQueue recent;
};

static gboolean is_same_flow(const void *a, const void *b)
{
	const struct flow *first = a, *second = b;

	return address_equal(&first->client, &second->client) &&
	       ip_equal(&first->dialled, &second->dialled);
}

static void flow_free(void *data)
{
	struct flow *flow = data;

	flow->flows->shared->flows--;
	g_queue_unlink(&flow->flows->recent, &flow->link);
	watch_free(flow->watch);
	fd_clear(&flow->fd);
	g_free(flow);
}

static void expire(void *data)
{
	struct flows *flows = data;
	const struct flow *oldest;

	while ((oldest = g_queue_peek_tail(&flows->recent)) &&
	       g_get_monotonic_time() - oldest->used >= FLOW_IDLE_US)
		g_hash_table_remove(flows->by_client, oldest);
	if (oldest)
		timer_start(flows->container->loop, &flows->timer, oldest->used + FLOW_IDLE_US,
			    expire, flows);
}

static void touch(struct flow *flow)
{
	flow->used = g_get_monotonic_time();
	g_queue_unlink(&flow->flows->recent, &flow->link);
	g_queue_push_head_link(&flow->flows->recent, &flow->link);
	if (!flow->flows->timer)
		expire(flow->flows);
}

static void count_bytes(const struct flows *flows, enum b4ns_counter counter,
			const struct datagram *batch, size_t count)
{
	size_t bytes = 0;

	for (size_t i = 0; i < count; i++)
		bytes += batch[i].data.iov_len;
	flows->container->counters[counter] += bytes;
}

static void hear_server(void *data, G_GNUC_UNUSED uint32_t events)
{
	struct flow *flow = data;
	const struct flows *flows = flow->flows;
	struct datagram batch[DATAGRAM_BATCH];
	size_t count = datagrams_receive(flows->shared, flow->fd, batch);

	datagrams_send(flows->fd, flows->family, batch, count, &flow->client, &flow->dialled);
	count_bytes(flows, B4NS_COUNTER_RELAY_SENT, batch, count);
	touch(flow);
}

static struct flow *find_flow(struct flows *flows, const struct datagram *datagram)
{
	struct b4ns_container *container = flows->container;
	struct flow *flow = g_hash_table_lookup(flows->by_client,
						&(struct flow){ datagram->peer, datagram->local });

	if (flow)
		return flow;
	if (flows->shared->flows >= MAX_FLOWS && flows->recent.tail)
		g_hash_table_remove(flows->by_client, flows->recent.tail->data);
	flow = g_new(struct flow, 1);
	*flow = (struct flow){ datagram->peer, datagram->local, .flows = flows, .link.data = flow };
	g_queue_push_head_link(&flows->recent, &flow->link);
	flows->shared->flows++;
	flow->fd = flows->dial(flows->data, &(struct address){ datagram->local, flows->own.port },
			       &datagram->peer);
	if (flow->fd >= 0)
		flow->watch = watch_new(container->loop, WATCH_EVENTS, flow->fd, EPOLLIN,
					hear_server, flow);
	if (!flow->watch) {
		flow_free(flow);
		return NULL;
	}
	event_connection(container, &(struct b4ns_connection){ B4NS_OUTCOME_RELAYED,
							       NULL,
							       IPPROTO_UDP,
							       { flow->dialled, flows->own.port },
							       flow->client,
							       true });
	g_hash_table_add(flows->by_client, flow);
	return flow;
}

static void hear_clients(void *data, G_GNUC_UNUSED uint32_t events)
{
	struct flows *flows = data;
	struct datagram batch[DATAGRAM_BATCH];
	size_t count = datagrams_receive(flows->shared, flows->fd, batch);

	for (size_t first = 0, end; first < count; first = end) {
		struct flow *flow = find_flow(flows, &batch[first]);

		for (end = first + 1; end < count &&
				      address_equal(&batch[end].peer, &batch[first].peer) &&
				      ip_equal(&batch[end].local, &batch[first].local);)
			end++;
		if (!flow)
			continue;
		datagrams_send(flow->fd, 0, batch + first, end - first, NULL, NULL);
		count_bytes(flows, B4NS_COUNTER_RELAY_RECEIVED, batch + first, end - first);
		touch(flow);
	}
}

struct flows *flows_new(struct b4ns_container *container, struct datagrams *shared, int fd,
			flow_dial_fn dial, void *data)
{
	g_autofree struct flows *flows = g_new(struct flows, 1);

	*flows = (struct flows){ container,    shared,
				 fd,	       sock_get_int(fd, SOL_SOCKET, SO_DOMAIN),
				 .dial = dial, .data = data };
	sock_get_local(fd, &flows->own);
	datagrams_make_plain(fd);
	sock_set_int(fd, IPPROTO_UDP, UDP_SEGMENT, 0);
	if (flows->family == AF_INET)
		sock_set_int(fd, IPPROTO_IP, IP_PKTINFO, 1);
	else
		sock_set_int(fd, IPPROTO_IPV6, IPV6_RECVPKTINFO, 1);
	flows->watch = watch_new(container->loop, WATCH_CLIENTS, fd, EPOLLIN, hear_clients, flows);
	if (!flows->watch)
		return NULL;
	flows->by_client = g_hash_table_new_full(address_key_hash, is_same_flow, flow_free, NULL);
	return g_steal_pointer(&flows);
}

void flows_keep_if(struct flows *flows, flow_test_fn test)
{
	for (GList *item = flows->recent.head, *next; item; item = next) {
		next = item->next;
		if (!test || !test(flows->data, &((struct flow *)item->data)->client))
			g_hash_table_remove(flows->by_client, item->data);
	}
}

void flows_free(struct flows *flows)
{
	g_hash_table_unref(flows->by_client);
	timer_cancel(&flows->timer);
	watch_free(flows->watch);
	g_free(flows);
}
