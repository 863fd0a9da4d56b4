/* As in a NAT, a flow ends when it has been idle. At the limit, the longest idle makes room. */
#include "datagrams/table.h"

#include "sys/fd.h"

static guint hash_flow(const void *flow)
{
	return address_key_hash(flow) ^ (guint)((const struct flow *)flow)->cookie;
}

static gboolean is_same_flow(const void *a, const void *b)
{
	const struct flow *first = a, *second = b;

	return address_equal(&first->client, &second->client) &&
	       ip_equal(&first->dialled, &second->dialled) && first->cookie == second->cookie;
}

static void flow_free(void *data)
{
	struct flow *flow = data;

	--*flow->table->count;
	g_queue_unlink(&flow->table->recent, &flow->link);
	watch_free(flow->watch);
	fd_clear(&flow->fd);
	g_free(flow);
}

struct flow_table flow_table_make(struct b4ns_container *container, unsigned int *count)
{
	return (struct flow_table){
		container, count, g_hash_table_new_full(hash_flow, is_same_flow, flow_free, NULL)
	};
}

void flow_table_clear(struct flow_table *table)
{
	g_hash_table_unref(table->set);
	timer_cancel(&table->timer);
}

static void expire(void *data)
{
	struct flow_table *table = data;
	const struct flow *oldest;

	while ((oldest = g_queue_peek_tail(&table->recent)) &&
	       g_get_monotonic_time() - oldest->used >= FLOW_IDLE_US)
		g_hash_table_remove(table->set, oldest);
	if (oldest)
		timer_start(table->container->loop, &table->timer, oldest->used + FLOW_IDLE_US,
			    expire, table);
}

void flow_touch(struct flow *flow)
{
	flow->used = g_get_monotonic_time();
	g_queue_unlink(&flow->table->recent, &flow->link);
	g_queue_push_head_link(&flow->table->recent, &flow->link);
}

struct flow *flow_table_add(struct flow_table *table, const struct flow *model, watch_fn ready)
{
	struct flow *flow = g_memdup2(model, sizeof(*model));

	if (*table->count >= MAX_FLOWS && table->recent.tail)
		g_hash_table_remove(table->set, table->recent.tail->data);
	++*table->count;
	flow->table = table;
	flow->used = g_get_monotonic_time();
	flow->link.data = flow;
	g_queue_push_head_link(&table->recent, &flow->link);
	flow->watch =
		watch_new(table->container->loop, WATCH_EVENTS, flow->fd, EPOLLIN, ready, flow);
	if (!flow->watch) {
		flow_free(flow);
		return NULL;
	}
	g_hash_table_add(table->set, flow);
	if (!table->timer)
		expire(table);
	return flow;
}
