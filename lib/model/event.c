/* What happened to a socket or a container: counted, logged, and told to the embedder. */
#include "model/event.h"

#include "model/container.h"
#include "sys/callback.h"
#include "sys/lock.h"

struct b4ns_event {
	enum b4ns_event_type type;
	struct b4ns_container *container;
	const struct b4ns_socket *socket;
	enum b4ns_reason reason;
};

static void emit(const struct b4ns_event *event)
{
	const struct b4ns_context *context = event->container->context;

	if (context->event_handler)
		CALL_BACK(context->event_handler(event, context->event_data));
}

void event_report_switch(struct b4ns_container *container, const struct b4ns_socket *socket)
{
	emit(&(struct b4ns_event){ B4NS_EVENT_SWITCHED, container, socket, B4NS_REASON_NONE });
}

static void remember(struct address latest[KEPT_ADDRESSES], const struct address *address)
{
	size_t place = 0;

	while (place < KEPT_ADDRESSES - 1 && !address_equal(&latest[place], address))
		place++;
	for (; place > 0; place--)
		latest[place] = latest[place - 1];
	latest[0] = *address;
}

void event_kept(struct b4ns_container *container, enum b4ns_reason reason, const char *what,
		const struct address *address)
{
	bool expected = reason == B4NS_REASON_LOCAL || reason == B4NS_REASON_IGNORED;
	/* Each surprise is said once, so that no container can fill the log. */
	enum b4ns_log_level level = container->state->totals.kept[reason]++ || expected ?
					    B4NS_LOG_DEBUG :
					    B4NS_LOG_INFO;

	if (address && address->port)
		remember(container->kept_for[reason], address);
	if (context_logs(container->context, level))
		container_log(container, level, "%s%s%s is not switched: %s", what,
			      address ? " " : "", address ? address_format(address).text : "",
			      b4ns_reason_describe(reason));
	emit(&(struct b4ns_event){ B4NS_EVENT_KEPT, container, NULL, reason });
}

static int compare_peers(const void *a, const void *b)
{
	const struct b4ns_connection *first = a, *second = b;

	if (first->protocol != second->protocol || first->is_inbound != second->is_inbound)
		return 1;
	return first->is_inbound ? !ip_equal(&first->peer.ip, &second->peer.ip) :
				   !address_equal(&first->peer, &second->peer);
}

static void remember_refusal(GQueue *refusals, const struct b4ns_connection *refusal)
{
	enum { REFUSALS = 16 };
	const char *cause = refusal->cause ? refusal->cause : "";
	GList *same = g_queue_find_custom(refusals, refusal, compare_peers);
	struct b4ns_connection *copy = g_malloc(sizeof(*copy) + strlen(cause) + 1);

	*copy = *refusal;
	copy->cause = memcpy(copy + 1, cause, strlen(cause) + 1);
	if (same || refusals->length == REFUSALS) {
		g_free((same ? same : refusals->tail)->data);
		g_queue_delete_link(refusals, same ? same : refusals->tail);
	}
	g_queue_push_head(refusals, copy);
}

void event_connection(struct b4ns_container *container, const struct b4ns_connection *connection)
{
	struct b4ns_context *context = container->context;
	auto_unlock lock = NULL;

	if (connection->outcome == B4NS_OUTCOME_SWITCHED)
		container->counters[connection->is_inbound ? B4NS_COUNTER_ACCEPTS :
							     B4NS_COUNTER_CONNECTS]++;
	if (connection->outcome == B4NS_OUTCOME_RELAYED)
		container->counters[B4NS_COUNTER_RELAYS]++;
	if (connection->outcome == B4NS_OUTCOME_REFUSED) {
		container->counters[B4NS_COUNTER_REFUSED]++;
		container->counters[B4NS_COUNTER_REFUSED_CLIENTS] += connection->is_inbound;
		remember_refusal(&container->refusals, connection);
	}
	if (!context->connection_handler)
		return;
	lock = mutex_take(&context->log_lock);
	if (context->connection_handler)
		CALL_BACK(context->connection_handler(container, connection,
						      context->connection_data));
}

void event_detached(struct b4ns_container *container)
{
	guint64 kept = 0;

	for (size_t reason = B4NS_REASON_LOCAL + 1; reason < REASON_COUNT; reason++)
		kept += container->state->totals.kept[reason];
	container_log(container, B4NS_LOG_INFO,
		      "detached; switched %" G_GUINT64_FORMAT " connections and %" G_GUINT64_FORMAT
		      " listeners, left %" G_GUINT64_FORMAT " unswitched",
		      container->counters[B4NS_COUNTER_CONNECTS],
		      container->counters[B4NS_COUNTER_LISTENERS], kept);
	emit(&(struct b4ns_event){ B4NS_EVENT_DETACHED, container, NULL, B4NS_REASON_NONE });
}

enum b4ns_event_type b4ns_event_get_type(const struct b4ns_event *event)
{
	return event->type;
}

struct b4ns_container *b4ns_event_get_container(const struct b4ns_event *event)
{
	return event->container;
}

const struct b4ns_socket *b4ns_event_get_socket(const struct b4ns_event *event)
{
	return event->socket;
}

enum b4ns_reason b4ns_event_get_reason(const struct b4ns_event *event)
{
	return event->reason;
}

enum b4ns_outcome b4ns_connection_get_outcome(const struct b4ns_connection *connection)
{
	return connection->outcome;
}

const char *b4ns_connection_get_cause(const struct b4ns_connection *connection)
{
	return connection->cause ? connection->cause : "";
}

bool b4ns_connection_is_inbound(const struct b4ns_connection *connection)
{
	return connection->is_inbound;
}

int b4ns_connection_get_protocol(const struct b4ns_connection *connection)
{
	return connection->protocol;
}

pid_t b4ns_connection_get_thread(const struct b4ns_connection *connection)
{
	return connection->thread;
}

socklen_t b4ns_connection_get_name(const struct b4ns_connection *connection, enum b4ns_name name,
				   struct sockaddr_storage *address)
{
	const struct address *found =
		name == B4NS_NAME_VIRTUAL_LOCAL ? &connection->local : &connection->peer;

	if (name > B4NS_NAME_VIRTUAL_PEER || (!found->port && ip_is_any(&found->ip)))
		return 0;
	return address_export(found, address);
}
