/* The context: what all containers of one supervisor share. */
#include "context.h"

#include <sys/stat.h>

#include "container.h"
#include "fd.h"
#include "loop.h"
#include "network/netlink.h"
#include "network/routes.h"
#include "notify/procfs.h"
#include "peers/directory.h"
#include "store/store.h"
#include "switch/options.h"
#include "switch/sock.h"

const char *b4ns_version(void)
{
	return B4NS_VERSION;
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
	context->epoll_mount = procfs_mount_of(context->probe);
	context->socket_device = status.st_dev;
	context->netns_cookie = sock_get_u64(queries, SO_NETNS_COOKIE);
	context->routes = routes_new(context->loop, &queries, &events, NULL, NULL);
	return context->routes ? 0 : -errno;
}

int b4ns_context_new(struct b4ns_context **context)
{
	struct b4ns_context *made;
	int result;

	if (b4ns_missing_feature())
		return -ENOSYS;
	made = g_new0(struct b4ns_context, 1);
	made->spare.fd = -1;
	made->diag = netlink_open(NETLINK_SOCK_DIAG, 0);
	made->directory = directory_new();
	made->resolvers = g_array_new(FALSE, FALSE, sizeof(struct in6_addr));
	made->engines = g_ptr_array_new();
	made->store = store_new();
	made->baselines = baselines_new();
	made->containers = g_ptr_array_new();
	made->call_kinds = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
	made->probe = epoll_create1(EPOLL_CLOEXEC);
	made->loop = made->probe < 0 ? NULL : loop_new();
	result = made->loop ? open_host(made) : -errno;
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
	b4ns_context_set_store(context, NULL, NULL);
	while (context->containers->len)
		b4ns_container_detach(context->containers->pdata[0]);
	g_clear_pointer(&context->routes, routes_free);
	g_clear_pointer(&context->loop, loop_free);
	fd_clear(&context->probe);
	fd_clear(&context->diag);
	directory_free(context->directory);
	g_ptr_array_unref(context->engines);
	g_array_unref(context->resolvers);
	g_free(context->datagrams);
	fd_clear(&context->spare.fd);
	g_hash_table_unref(context->call_kinds);
	g_ptr_array_unref(context->containers);
	baselines_free(context->baselines);
	store_free(context->store);
	g_free(context);
}

void b4ns_context_set_log(struct b4ns_context *context, enum b4ns_log_level most, b4ns_log_fn log,
			  void *data)
{
	context->log_level = most;
	context->log = log;
	context->log_data = data;
}

void context_log(const struct b4ns_context *context, enum b4ns_log_level level, const char *format,
		 ...)
{
	g_autofree char *message = NULL;
	va_list arguments;

	if (!context_logs(context, level))
		return;
	va_start(arguments, format);
	message = g_strdup_vprintf(format, arguments);
	va_end(arguments);
	context->log(level, message, context->log_data);
}

void b4ns_context_set_event_handler(struct b4ns_context *context, b4ns_event_fn handler, void *data)
{
	context->event_handler = handler;
	context->event_data = data;
}

int b4ns_context_get_fd(const struct b4ns_context *context)
{
	return loop_get_fd(context->loop);
}

int b4ns_context_dispatch(struct b4ns_context *context)
{
	return loop_dispatch(context->loop);
}

size_t b4ns_context_fill_pollfds(struct b4ns_context *context, struct pollfd fds[B4NS_POLLFDS_MAX])
{
	return loop_fill_pollfds(context->loop, fds);
}

int b4ns_context_dispatch_pollfds(struct b4ns_context *context, const struct pollfd *fds,
				  size_t count)
{
	return loop_dispatch_pollfds(context->loop, fds, count);
}

struct b4ns_container *b4ns_context_get_container(const struct b4ns_context *context, size_t index)
{
	return index < context->containers->len ? context->containers->pdata[index] : NULL;
}

struct b4ns_container *context_find_container(const struct b4ns_context *context, const char *key)
{
	struct b4ns_container *container;

	for (size_t i = 0; (container = b4ns_context_get_container(context, i)); i++)
		if (g_str_equal(container->key, key))
			break;
	return container;
}
