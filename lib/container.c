/* A container's life, from attach to detach. */
#include "container.h"

#include "calls/parked.h"
#include "config.h"
#include "context.h"
#include "event.h"
#include "fd.h"
#include "network/network.h"
#include "notify/channel.h"
#include "notify/task.h"
#include "peers/directory.h"
#include "peers/listener.h"
#include "peers/port.h"
#include "peers/probe.h"
#include "peers/redirect.h"
#include "peers/relay.h"
#include "settings.h"
#include "store/store.h"
#include "switch/records.h"
#include "switch/twin.h"

/* Leaves what the getters need. */
static void release_parts(struct b4ns_container *container)
{
	struct store *store = container->context->store;

	parked_cancel_all(container, NULL);
	g_ptr_array_set_size(container->channels, 0);
	g_hash_table_remove_all(container->pairings);
	g_hash_table_remove_all(container->relays);
	directory_forget_container(container->context->directory, container);
	g_clear_pointer(&container->twins, twins_free);
	g_clear_pointer(&container->probes, probes_free);
	g_clear_pointer(&container->listeners, listeners_free);
	g_clear_pointer(&container->records, records_free);
	g_clear_pointer(&container->tasks, tasks_free);
	g_clear_pointer(&container->network, network_free);
	store_close(store, &container->state_fd);
}

static bool make_parts(struct b4ns_container *container, bool resuming)
{
	struct store *store = container->context->store;

	container->state_fd = resuming ? store_take(store, "state.%s", container->key) : -1;
	container->state = state_map(&container->state_fd);
	if (!container->state)
		return false;
	if (!resuming)
		store_put(store, container->state_fd, "state.%s", container->key);
	container->tasks = tasks_new();
	container->probes = probes_new(container);
	container->twins = twins_new(container);
	container->network = network_new(container);
	container->records = records_new(container);
	container->listeners = container->records ? listeners_new(container) : NULL;
	return container->listeners != NULL;
}

struct b4ns_container *container_new(struct b4ns_context *context, struct b4ns_config *config,
				     const char *key)
{
	struct b4ns_container *container = g_new0(struct b4ns_container, 1);
	int error;

	g_ref_count_init(&container->references);
	container->context = context;
	if (key)
		g_strlcpy(container->key, key, sizeof(container->key));
	else
		g_snprintf(container->key, sizeof(container->key), "%08x%08x", g_random_int(),
			   (guint32)g_get_real_time());
	container->channels = g_ptr_array_new_with_free_func((GDestroyNotify)channel_free);
	container->free_slots = g_array_new(FALSE, FALSE, sizeof(struct slot *));
	container->parked = g_hash_table_new(NULL, NULL);
	container->relays = g_hash_table_new_full(NULL, NULL, (GDestroyNotify)relay_free, NULL);
	container->pairings = g_hash_table_new_full(NULL, NULL, (GDestroyNotify)pairing_free, NULL);
	if (make_parts(container, key != NULL)) {
		container->config = b4ns_config_ref(config);
		return container;
	}
	error = errno;
	release_parts(container);
	b4ns_container_unref(container);
	errno = error;
	return NULL;
}

int b4ns_container_attach(struct b4ns_context *context, struct b4ns_config *config, int notify_fd,
			  pid_t pid, unsigned int flags, struct b4ns_container **container)
{
	struct b4ns_container *made;
	int result;

	if (!config || config->context != context || pid < 0 || (flags & ~B4NS_ATTACH_MANUAL))
		return -EINVAL;
	made = container_new(context, config, NULL);
	if (!made)
		return -errno;
	made->state->manual = flags & B4NS_ATTACH_MANUAL;
	g_snprintf(made->state->name, sizeof(made->state->name), "pid %d", pid);
	container_config_changed(made);
	result = pid ? network_identify(made->network, pid) : 0;
	if (result == 0)
		result = b4ns_container_add_notify_fd(made, notify_fd);
	if (result < 0) {
		release_parts(made);
		g_clear_pointer(&made->config, b4ns_config_unref);
		b4ns_container_unref(made);
		return result;
	}
	g_ptr_array_add(context->containers, made);
	if (container)
		*container = b4ns_container_ref(made);
	return 0;
}

/* A port of a shared config passes to the next container that is listening on it. */
static void release_ports(struct b4ns_container *container, const struct b4ns_config *config)
{
	const GPtrArray *others = container->context->containers;
	bool released = false;

	for (; config; config = config->parent) {
		for (guint i = 0; i < config->own.ports->len; i++) {
			struct port *port = config->own.ports->pdata[i];

			if (port->owner == container) {
				port->owner = NULL;
				released = true;
			}
		}
	}
	for (guint i = 0; released && i < others->len; i++)
		listeners_reconcile(others->pdata[i]);
}

void b4ns_container_detach(struct b4ns_container *container)
{
	struct b4ns_config *config = g_steal_pointer(&container->config);

	if (!config)
		return;
	g_ptr_array_remove(container->context->containers, container);
	release_parts(container);
	release_ports(container, config);
	b4ns_config_unref(config);
	event_detached(container);
	b4ns_container_unref(container);
}

struct b4ns_container *b4ns_container_ref(struct b4ns_container *container)
{
	g_ref_count_inc(&container->references);
	return container;
}

void b4ns_container_unref(struct b4ns_container *container)
{
	if (!container || !g_ref_count_dec(&container->references))
		return;
	g_clear_pointer(&container->state, state_unmap);
	g_ptr_array_unref(container->channels);
	g_array_unref(container->free_slots);
	g_hash_table_unref(container->parked);
	g_hash_table_unref(container->relays);
	g_hash_table_unref(container->pairings);
	g_free(container);
}

void container_config_changed(struct b4ns_container *container)
{
	/* The bottom layer is the embedder's, which gives it again when it resumes. */
	if (container->config->parent) {
		g_autofree char *text = settings_serialize(&container->config->own);

		state_write_settings(container->state_fd, text);
	}
	listeners_reconcile(container);
}

bool container_is_strict(const struct b4ns_container *container)
{
	/* A socket that was handed out stays out, whatever has become of the port. */
	if (container->state->has_unpinned &&
	    config_choice(container->config, CHOICE_STRICT) == B4NS_STRICT_AUTO)
		return true;
	return config_is_strict(container->config);
}

void container_log(const struct b4ns_container *container, enum b4ns_log_level level,
		   const char *format, ...)
{
	char message[512];
	va_list arguments;

	if (!context_logs(container->context, level))
		return;
	va_start(arguments, format);
	g_vsnprintf(message, sizeof(message), format, arguments);
	va_end(arguments);
	context_log(container->context, level, "%.64s: %s", container->state->name, message);
}

void b4ns_container_set_name(struct b4ns_container *container, const char *name)
{
	g_strlcpy(container->state->name, name, sizeof(container->state->name));
}

const char *b4ns_container_get_name(const struct b4ns_container *container)
{
	return container->state->name;
}

bool b4ns_container_is_attached(const struct b4ns_container *container)
{
	return container->config != NULL;
}

bool b4ns_container_has_process(const struct b4ns_container *container, pid_t pid)
{
	return container->network && network_has_process(container->network, pid);
}

struct b4ns_config *b4ns_container_get_config(const struct b4ns_container *container)
{
	return container->config;
}

uint64_t b4ns_container_get_counter(const struct b4ns_container *container,
				    enum b4ns_counter counter)
{
	return (size_t)counter < COUNTER_COUNT ? container->counters[counter] : 0;
}

uint64_t b4ns_container_get_kept(const struct b4ns_container *container, enum b4ns_reason reason)
{
	return (size_t)reason < REASON_COUNT ? container->kept[reason] : 0;
}
