/* A container's life: making each layer's part, telling them of changes, and taking them apart. */
#include "api/life.h"

#include <stdatomic.h>

#include "calls/dispatch.h"
#include "enforce/enforce.h"
#include "model/config.h"
#include "model/event.h"
#include "model/extras.h"
#include "network/network.h"
#include "notify/held.h"
#include "notify/landlock.h"
#include "ports/listener.h"
#include "ports/publish.h"
#include "ports/queue.h"
#include "ports/relay.h"
#include "sockets/options.h"
#include "sockets/records.h"
#include "sockets/seal.h"
#include "switch/disconnect.h"
#include "switch/switching.h"
#include "sys/callback.h"
#include "sys/fd.h"
#include "traffic/traffic.h"

enum {
	PATIENCE_US = G_USEC_PER_SEC,
	SHORT_PATIENCE_US = 20 * 1000, /* where the work can be left for later */
	RETRY_US = 100 * 1000,
};

/* Its thread may wait without end, as for memory that the container serves itself. */
static bool take_lock(struct b4ns_container *container, gint64 patience)
{
	gint64 until = g_get_real_time() + patience;
	struct timespec deadline = { until / G_USEC_PER_SEC, until % G_USEC_PER_SEC * 1000 };
	bool taken = pthread_mutex_trylock(&container->lock) == 0 ||
		     (!container->life->is_stuck &&
		      pthread_mutex_timedlock(&container->lock, &deadline) == 0);

	if (taken || patience == PATIENCE_US)
		container->life->is_stuck = !taken;
	return taken;
}

int life_enter(struct b4ns_container *container, pthread_mutex_t **lock)
{
	if (!container->life->is_attached)
		return -ESRCH;
	if (!take_lock(container, PATIENCE_US))
		return -EBUSY;
	*lock = &container->lock;
	return 0;
}

static void on_woken(void *data)
{
	struct b4ns_container *container = data;

	if (atomic_exchange(&container->life->must_reconcile, false)) {
		enforce_begin(container);
		listeners_reconcile(container);
	}
	calls_resume(container);
}

static void on_loop_ready(void *data, G_GNUC_UNUSED uint32_t events)
{
	struct b4ns_container *container = data;
	WITH_LOCK(&container->lock);

	loop_dispatch(container->loop);
}

int life_share_loop(struct b4ns_container *container, bool shared)
{
	struct loop *common = container->context->loop;
	struct life *life = container->life;
	struct watch *watch = NULL;
	int result;

	if (shared == (life->in_context != NULL))
		return 0;
	if (shared) {
		watch = watch_new(common, WATCH_EVENTS, loop_get_fd(container->loop), EPOLLIN,
				  on_loop_ready, container);
		if (!watch)
			return -errno;
	}
	result = channels_move(container->channels, shared ? common : container->loop);
	watch_free(result < 0 ? watch : life->in_context);
	if (result == 0)
		life->in_context = watch;
	return result;
}

static void on_network_changed(struct b4ns_container *container)
{
	enforce_update(container);
	listeners_reconcile(container);
}

static void end_cut_off(struct b4ns_container *container)
{
	queue_end_cut_off(container->queue);
	relays_end_cut_off(container);
	disconnect_cut_off(container);
}

static bool make_parts(struct b4ns_container *container, bool resuming)
{
	struct b4ns_context *context = container->context;

	/* Not before, since a restored one is to be found. */
	if (!context->seal)
		context->seal = seal_new(context->store);
	container->state_fd =
		resuming ? store_take(context->store, "state.%s", container->key) : -1;
	container->state = context->seal ? state_map(&container->state_fd) : NULL;
	container->loop = container->state ? loop_new(on_woken, container) : NULL;
	if (!container->loop)
		return false;
	if (!resuming)
		store_put(context->store, container->state_fd, "state.%s", container->key);
	/* The port that its sockets were sealed with has been lost. */
	if (container->state->seal_port &&
	    container->state->seal_port != seal_get_port(context->seal))
		container->state->has_unsealed |= container->state->has_switched;
	container->state->seal_port = seal_get_port(context->seal);

	container->counters = container->state->totals.counters;
	container->network = network_new(container, on_network_changed, end_cut_off);
	container->enforcement = enforcement_new(container);
	container->replays = replays_new();
	container->channels = channels_new(container, calls_serve);
	container->held = held_new();
	container->landlock = landlock_new(container);
	container->relays = relays_new(container);
	container->queue = queue_new(container);
	EXTRA_RUN(begin_container, container);
	container->records = records_new(container);
	container->listeners = container->records ? listeners_new(container) : NULL;
	container->switching = container->listeners ? switching_new() : NULL;
	return container->switching && life_share_loop(container, true) == 0;
}

/* Leaves what the getters need, and the loop that its thread may be waiting on. */
static void free_parts(struct b4ns_container *container)
{
	g_clear_pointer(&container->life->in_context, watch_free);
	FREE_PART(container->held, held_free);
	EXTRA_RUN(end_container, container);
	FREE_PART(container->queue, queue_free);
	FREE_PART(container->switching, switching_free);
	FREE_PART(container->listeners, listeners_free);
	FREE_PART(container->relays, relays_free);
	FREE_PART(container->landlock, landlock_free);
	FREE_PART(container->channels, channels_free);
	FREE_PART(container->replays, g_free);
	FREE_PART(container->records, records_free);
	FREE_PART(container->enforcement, enforcement_free);
	traffic_forget(container);
	g_queue_clear_full(&container->refusals, g_free);
	FREE_PART(container->network, network_free);
	store_close(container->context->store, &container->state_fd);
}

struct b4ns_container *life_begin(struct b4ns_context *context, struct b4ns_config *config,
				  const char *key)
{
	struct b4ns_container *container = g_new0(struct b4ns_container, 1);

	container->context = context;
	container->config = b4ns_config_ref(config);
	container->lock = MUTEX_INIT;
	container->life = g_new0(struct life, 1);
	container->life->references = 1;
	if (key)
		g_strlcpy(container->key, key, sizeof(container->key));
	else
		g_snprintf(container->key, sizeof(container->key), "%08x%08x", g_random_int(),
			   (guint32)g_get_real_time());
	if (make_parts(container, key != NULL))
		return container;
	life_abort(container);
	return NULL;
}

void life_abort(struct b4ns_container *container)
{
	int error = errno;

	free_parts(container);
	g_clear_pointer(&container->config, b4ns_config_unref);
	b4ns_container_unref(container);
	errno = error;
}

void life_attach(struct b4ns_container *container)
{
	container->life->is_attached = true;
	g_ptr_array_add(container->context->containers, container);
}

/* The base config is the embedder's, which gives it again when it resumes. */
static void remember_settings(struct b4ns_container *container, const struct b4ns_config *config,
			      const struct settings *added)
{
	struct life *life = container->life;
	unsigned int refusing = 0;

	if (container->config->parent && config == container->config) {
		g_autofree char *text = settings_serialize(added ? added : &config->own);

		life->settings_length = state_write_settings(
			container->state_fd, added ? life->settings_length : 0, text);
	}
	/* Callbacks and the configs in between cannot be stored, so we only note that there are
	 * any. */
	for (config = container->config; config->parent; config = config->parent)
		refusing += config == container->config ? config->policy.decide != NULL :
							  config_refuses_itself(config);
	if (refusing >= container->state->refusing_layers)
		container->lacks_rules = false;
	if (!container->lacks_rules)
		container->state->refusing_layers = (uint8_t)MIN(refusing, UINT8_MAX);
}

static void reconcile(struct b4ns_container *container, const struct settings *added)
{
	bool all = !added || added->addresses->len;

	for (enum choice choice = 0; !all && choice < CHOICE_COUNT; choice++)
		all = added->choices[choice] != INHERITED;
	if (all || added->rules->len)
		enforce_begin(container);
	if (all)
		listeners_reconcile(container);
	for (guint i = 0; !all && i < added->ports->len; i++) {
		uint16_t port = ((struct port *)added->ports->pdata[i])->mapping.container_port;

		if (listeners_refresh(container, port))
			publish_reconcile(container, port);
	}
}

void life_config_changed(struct b4ns_container *container, const struct b4ns_config *config,
			 const struct settings *added)
{
	remember_settings(container, config, added);
	if (!container->life->must_reconcile && take_lock(container, SHORT_PATIENCE_US)) {
		reconcile(container, added);
		pthread_mutex_unlock(&container->lock);
	} else {
		life_catch_up_later(container);
	}
}

void life_catch_up_later(struct b4ns_container *container)
{
	container->life->must_reconcile = true;
	loop_wake(container->loop);
}

bool life_holds_port(const struct port *port)
{
	struct b4ns_container *owner = port->owner;
	auto_unlock lock = NULL;

	return owner && life_enter(owner, &lock) == 0 && publish_is_held(owner, &port->mapping);
}

static bool owner_uses(const struct port *port)
{
	g_autoptr(GPtrArray) published =
		config_ports_to(port->owner->config, port->mapping.container_port);

	return g_ptr_array_find(published, port, NULL) || life_holds_port(port);
}

void life_pass_on_ports(struct b4ns_context *context, const struct b4ns_container *ended)
{
	g_autoptr(GPtrArray) owned = port_table_list_owned(context->ports);
	bool is_wanted = false;

	for (guint i = 0; i < owned->len; i++) {
		struct port *port = owned->pdata[i];

		if (ended ? port->owner == ended : !owner_uses(port)) {
			port->owner = NULL;
			is_wanted |= atomic_exchange(&port->is_wanted, false);
		}
	}
	for (guint i = 0; is_wanted && i < context->containers->len; i++)
		life_config_changed(context->containers->pdata[i], NULL, NULL);
}

static bool take_apart(struct b4ns_container *container, bool wait)
{
	if (wait)
		pthread_mutex_lock(&container->lock);
	else if (!take_lock(container, SHORT_PATIENCE_US))
		return false;
	free_parts(container);
	life_pass_on_ports(container->context, container);
	g_clear_pointer(&container->config, b4ns_config_unref);
	pthread_mutex_unlock(&container->lock);
	return true;
}

static void retry(void *context)
{
	life_reap(context, false);
}

void b4ns_container_detach(struct b4ns_container *container)
{
	struct b4ns_context *context = container->context;

	if (!container->life->is_attached)
		return;
	/* Whatever made the callback is still at work. */
	if (callback_depth) {
		container_end(container);
		return;
	}
	container->has_ended = context->has_detached = true;
	container->life->is_attached = false;
	loop_wake(container->loop);
	g_ptr_array_remove(context->containers, container);
	if (!take_apart(container, false)) {
		g_ptr_array_add(context->leaving, b4ns_container_ref(container));
		timer_start(context->loop, &context->retry, g_get_monotonic_time() + RETRY_US,
			    retry, context);
	}
	event_detached(container);
	b4ns_container_unref(container);
}

void life_reap(struct b4ns_context *context, bool wait)
{
	for (guint i = context->containers->len; i-- > 0;)
		if (((struct b4ns_container *)context->containers->pdata[i])->has_ended)
			b4ns_container_detach(context->containers->pdata[i]);
	for (guint i = context->leaving->len; i-- > 0;)
		if (take_apart(context->leaving->pdata[i], wait))
			b4ns_container_unref(g_ptr_array_steal_index_fast(context->leaving, i));
	timer_cancel(&context->retry);
	if (context->leaving->len)
		timer_start(context->loop, &context->retry, g_get_monotonic_time() + RETRY_US,
			    retry, context);
}

struct b4ns_container *b4ns_container_ref(struct b4ns_container *container)
{
	container->life->references++;
	return container;
}

void b4ns_container_unref(struct b4ns_container *container)
{
	if (!container || --container->life->references)
		return;
	g_clear_pointer(&container->loop, loop_free);
	g_clear_pointer(&container->state, state_unmap);
	g_free(container->life);
	g_free(container);
}
