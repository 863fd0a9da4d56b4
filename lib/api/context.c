/* The context: what all containers of one supervisor share. */
#include <sys/stat.h>

#include "api/life.h"
#include "model/config.h"
#include "model/extras.h"
#include "network/legacy.h"
#include "network/routes.h"
#include "sockets/options.h"
#include "sockets/seal.h"
#include "sys/closes.h"
#include "sys/diag.h"
#include "sys/fd.h"
#include "sys/proc.h"
#include "sys/renumber.h"
#include "sys/rescue.h"
#include "traffic/traffic.h"

const char *b4ns_version(void)
{
	return B4NS_VERSION;
}

/* Rules depend on the host's addresses. */
static void on_host_changed(void *data)
{
	const struct b4ns_context *context = data;

	for (guint i = 0; i < context->containers->len; i++) {
		struct b4ns_container *container = context->containers->pdata[i];

		if (config_has_deny_rules(container->config))
			life_catch_up_later(container);
	}
}

static int open_host(struct b4ns_context *context)
{
	auto_fd queries = netlink_open(NETLINK_ROUTE, 0);
	auto_fd events = netlink_open(NETLINK_ROUTE, ROUTE_EVENTS);
	struct stat status;

	if (queries < 0 || events < 0)
		return MIN(queries, events);
	if (fstat(queries, &status) < 0)
		return -errno;
	context->epoll_mount = procfs_mount_of(loop_get_fd(context->loop));
	context->socket_device = status.st_dev;
	context->netns_cookie = sock_get_u64(queries, SO_NETNS_COOKIE);
	context->routes = routes_new(context->loop, &queries, &events, on_host_changed, context);
	return context->routes ? 0 : -errno;
}

static void on_woken(void *data)
{
	struct b4ns_context *context = data;

	life_reap(context, false);
	traffic_wake(context->traffic);
	EXTRA_RUN(wake_context, context);
}

int b4ns_context_new(struct b4ns_context **context)
{
	struct b4ns_context *made;
	int result;

	if (b4ns_missing_feature())
		return -ENOSYS;
	made = g_new0(struct b4ns_context, 1);
	made->configs_lock = (pthread_rwlock_t)PTHREAD_RWLOCK_INITIALIZER;
	made->log_lock = MUTEX_INIT;
	made->containers = g_ptr_array_new();
	made->leaving = g_ptr_array_new();
	made->ports = port_table_new();
	made->store = store_new();
	made->rescue = rescue_new(made->store);
	made->numbers = numbers_new();
	made->legacy_looks = legacy_looks_new();
	made->baselines = baselines_new();
	made->diag = diag_new(netlink_open(NETLINK_SOCK_DIAG, 0));
	made->loop = loop_new(on_woken, made);
	made->closes = closes_new(made->loop);
	made->traffic = traffic_new(made);
	result = made->loop ? open_host(made) : -errno;
	EXTRA_RUN(begin_context, made);
	if (result < 0)
		b4ns_context_free(made);
	else
		*context = made;
	return result;
}

void b4ns_context_free(struct b4ns_context *context)
{
	if (!context)
		return;
	context->is_leaving = true;
	rescue_save(context->rescue);
	store_connect(context->store, NULL, NULL);
	while (context->containers->len)
		b4ns_container_detach(context->containers->pdata[0]);
	life_reap(context, true);
	EXTRA_RUN(end_context, context);
	traffic_free(context->traffic);
	diag_unref(context->diag);
	legacy_looks_free(context->legacy_looks);
	baselines_free(context->baselines);
	g_clear_pointer(&context->seal, seal_free);
	g_clear_pointer(&context->routes, routes_free);
	numbers_free(context->numbers);
	rescue_free(context->rescue);
	store_free(context->store);
	port_table_free(context->ports);
	closes_free(context->closes);
	g_clear_pointer(&context->loop, loop_free);
	g_ptr_array_unref(context->leaving);
	g_ptr_array_unref(context->containers);
	g_free(context);
}

void b4ns_context_set_log(struct b4ns_context *context, enum b4ns_log_level most, b4ns_log_fn log,
			  void *data)
{
	WITH_LOCK(&context->log_lock);

	context->log_level = most;
	context->log = log;
	context->log_data = data;
}

void b4ns_context_set_container_log(struct b4ns_context *context, b4ns_container_log_fn log,
				    void *data)
{
	WITH_LOCK(&context->log_lock);

	context->container_log = log;
	context->container_log_data = data;
}

void b4ns_context_set_event_handler(struct b4ns_context *context, b4ns_event_fn handler, void *data)
{
	context->event_handler = handler;
	context->event_data = data;
}

void b4ns_context_set_connection_handler(struct b4ns_context *context, b4ns_connection_fn handler,
					 void *data)
{
	WITH_LOCK(&context->log_lock);

	context->connection_handler = handler;
	context->connection_data = data;
}

int b4ns_context_give_fd(struct b4ns_context *context, int fd)
{
	return numbers_add(context->numbers, fd);
}

struct b4ns_container *b4ns_context_get_container(const struct b4ns_context *context, size_t index)
{
	return index < context->containers->len ? context->containers->pdata[index] : NULL;
}

void b4ns_context_set_store(struct b4ns_context *context, b4ns_store_fn store, void *data)
{
	store_connect(context->store, store, data);
}

void b4ns_context_restore(struct b4ns_context *context, const char *name, int fd)
{
	store_restore(context->store, name, fd);
}
