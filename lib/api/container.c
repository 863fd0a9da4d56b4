/* Attaching a container, and reading what is known of it. */
#include "api/life.h"
#include "enforce/enforce.h"
#include "model/config.h"
#include "model/context.h"
#include "network/links.h"
#include "network/network.h"
#include "notify/channel.h"
#include "sys/callback.h"
#include "sys/fd.h"
#include "traffic/traffic.h"

int b4ns_container_attach(struct b4ns_context *context, struct b4ns_config *config, int notify_fd,
			  pid_t pid, unsigned int flags, struct b4ns_container **container)
{
	struct b4ns_container *made;
	int result;

	if (!config || config->context != context || pid < 0 || (flags & ~B4NS_ATTACH_MANUAL))
		return -EINVAL;
	made = life_begin(context, config, NULL);
	if (!made)
		return -errno;
	made->state->manual = flags & B4NS_ATTACH_MANUAL;
	g_snprintf(made->state->name, sizeof(made->state->name), "pid %d", pid);
	life_config_changed(made, config, NULL);
	result = pid ? network_identify(made->network, pid) : 0;
	if (result == 0)
		result = channels_add(made, notify_fd);
	if (result < 0) {
		life_abort(made);
		return result;
	}
	life_attach(made);
	enforce_begin(made);
	if (container)
		*container = b4ns_container_ref(made);
	return 0;
}

int b4ns_container_add_notify_fd(struct b4ns_container *container, int notify_fd)
{
	auto_unlock lock = NULL;
	int result = life_enter(container, &lock);

	if (result < 0)
		return result;
	return container->has_ended ? -ESRCH : channels_add(container, notify_fd);
}

void b4ns_container_set_name(struct b4ns_container *container, const char *name)
{
	auto_unlock lock =
		container->life->is_attached ? mutex_take(&container->context->log_lock) : NULL;
	char *kept = container->state->name;
	size_t length = g_strlcpy(kept, name, sizeof(container->state->name));
	const char *end =
		length < sizeof(container->state->name) ?
			NULL :
			g_utf8_find_prev_char(name, name + sizeof(container->state->name));

	/* Not inside a character. */
	if (end)
		kept[end - name] = '\0';
}

const char *b4ns_container_get_name(const struct b4ns_container *container)
{
	return container->state->name;
}

bool b4ns_container_is_attached(const struct b4ns_container *container)
{
	return container->life->is_attached;
}

bool b4ns_container_has_process(const struct b4ns_container *container, pid_t pid)
{
	return container->life->is_attached && network_has_process(container->network, pid);
}

struct b4ns_config *b4ns_container_get_config(const struct b4ns_container *container)
{
	return container->life->is_attached ? container->config : NULL;
}

int b4ns_container_update_counters(struct b4ns_container *container)
{
	g_autoptr(GArray) links = NULL;
	uint64_t sent = 0, received = 0;
	auto_unlock lock = NULL;
	int result;

	if (container->life->is_attached)
		traffic_count(container->context->traffic);
	result = life_enter(container, &lock);
	if (result < 0 || !network_open_unasked(container->network) ||
	    !(links = links_list(network_get_routes(container->network))))
		return result;
	for (guint i = 0; i < links->len; i++) {
		const struct link *link = &g_array_index(links, struct link, i);

		sent += link_leads_out(link) ? link->sent : 0;
		received += link_leads_out(link) ? link->received : 0;
	}
	container->counters[B4NS_COUNTER_LINK_SENT] = sent;
	container->counters[B4NS_COUNTER_LINK_RECEIVED] = received;
	return 0;
}

int b4ns_container_list_refusals(struct b4ns_container *container, b4ns_connection_fn visit,
				 void *data)
{
	auto_unlock lock = NULL;
	int result = life_enter(container, &lock);

	for (const GList *item = result < 0 ? NULL : container->refusals.head; item;
	     item = item->next)
		CALL_BACK(visit(container, item->data, data));
	return result;
}

uint64_t b4ns_container_get_counter(const struct b4ns_container *container,
				    enum b4ns_counter counter)
{
	return (size_t)counter < COUNTER_COUNT ? container->counters[counter] : 0;
}

uint64_t b4ns_container_get_kept(const struct b4ns_container *container, enum b4ns_reason reason)
{
	return (size_t)reason < REASON_COUNT ? container->state->totals.kept[reason] : 0;
}

int b4ns_container_get_kept_address(struct b4ns_container *container, enum b4ns_reason reason,
				    size_t index, struct sockaddr_storage *address)
{
	auto_unlock lock = NULL;
	int result = life_enter(container, &lock);

	if (result == -EBUSY)
		return result;
	if (result < 0 || (size_t)reason >= REASON_COUNT || index >= KEPT_ADDRESSES ||
	    !container->kept_for[reason][index].port)
		return -ENOENT;
	address_export(&container->kept_for[reason][index], address);
	return 0;
}
