/* What happened to a socket or a container: counted, logged, and told to the embedder. */
#include "model/event.h"

#include "model/container.h"
#include "sys/callback.h"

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
	enum b4ns_log_level level =
		container->kept[reason]++ || expected ? B4NS_LOG_DEBUG : B4NS_LOG_INFO;

	if (address && address->port)
		remember(container->kept_for[reason], address);
	if (context_logs(container->context, level))
		container_log(container, level, "%s%s%s is not switched: %s", what,
			      address ? " " : "", address ? address_format(address).text : "",
			      b4ns_reason_describe(reason));
	emit(&(struct b4ns_event){ B4NS_EVENT_KEPT, container, NULL, reason });
}

void event_detached(struct b4ns_container *container)
{
	guint64 kept = 0;

	for (size_t reason = B4NS_REASON_LOCAL + 1; reason < REASON_COUNT; reason++)
		kept += container->kept[reason];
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
