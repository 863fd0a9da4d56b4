/* Relays a UDP port. Each client gets a socket towards the server, so that replies find it. */
#include "datagrams/flows.h"

#include <netinet/udp.h>

#include "datagrams/table.h"
#include "model/event.h"
#include "sys/sock.h"

struct flows {
	struct flow_table table; /* first, so that a flow leads here */
	struct datagrams *shared;
	int fd, family;
	struct address own;
	flow_dial_fn dial;
	void *data;
	struct watch *watch;
};

static void count_bytes(const struct flows *flows, enum b4ns_counter counter,
			const struct datagram *batch, size_t count)
{
	size_t bytes = 0;

	for (size_t i = 0; i < count; i++)
		bytes += batch[i].data.iov_len;
	flows->table.container->counters[counter] += bytes;
}

static void hear_server(void *data, G_GNUC_UNUSED uint32_t events)
{
	struct flow *flow = data;
	const struct flows *flows = (struct flows *)flow->table;
	struct datagram batch[DATAGRAM_BATCH];
	size_t count = datagrams_receive(flows->shared, flow->fd, batch);

	datagrams_send(flows->fd, flows->family, batch, count, &flow->client, &flow->dialled);
	count_bytes(flows, B4NS_COUNTER_RELAY_SENT, batch, count);
	flow_touch(flow);
}

static struct flow *find_flow(struct flows *flows, const struct datagram *datagram)
{
	struct flow model = { datagram->peer, datagram->local };
	struct flow *flow = g_hash_table_lookup(flows->table.set, &model);
	struct address dialled = { datagram->local, flows->own.port };

	if (flow)
		return flow;
	model.fd = flows->dial(flows->data, &dialled, &datagram->peer);
	flow = model.fd < 0 ? NULL : flow_table_add(&flows->table, &model, hear_server);
	if (flow)
		event_connection(flows->table.container,
				 &(struct b4ns_connection){ B4NS_OUTCOME_RELAYED, NULL, IPPROTO_UDP,
							    dialled, flow->client, true });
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
		flow_touch(flow);
	}
}

struct flows *flows_new(struct b4ns_container *container, struct datagrams *shared, int fd,
			flow_dial_fn dial, void *data)
{
	g_autofree struct flows *flows = g_new(struct flows, 1);

	*flows = (struct flows){
		.shared = shared, fd, sock_get_int(fd, SOL_SOCKET, SO_DOMAIN), .dial = dial, data
	};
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
	flows->table = flow_table_make(container, &shared->flows);
	return g_steal_pointer(&flows);
}

void flows_keep_if(struct flows *flows, flow_test_fn test)
{
	for (GList *item = flows->table.recent.head, *next; item; item = next) {
		next = item->next;
		if (!test || !test(flows->data, &((struct flow *)item->data)->client))
			g_hash_table_remove(flows->table.set, item->data);
	}
}

void flows_free(struct flows *flows)
{
	flow_table_clear(&flows->table);
	watch_free(flows->watch);
	g_free(flows);
}
