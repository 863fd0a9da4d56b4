/*
 * Enforces a container's deny rules. We judge each connect, since a switched socket leaves the
 * container's namespace. The kernel judges every packet that stays in it, whatever the protocol.
 */
#include "enforce/enforce.h"

#include <errno.h>
#include <sys/epoll.h>

#include "enforce/nftables.h"
#include "enforce/surroundings.h"
#include "model/config.h"
#include "model/context.h"
#include "network/links.h"
#include "network/network.h"
#include "sys/fd.h"
#include "sys/loop.h"
#include "sys/netlink.h"
#include "sys/sock.h"
#include "sys/store.h"

enum {
	FIRST_TRY_US = 250,
	SLOWEST_TRY_US = 10 * 1000,
	RETRY_US = G_USEC_PER_SEC,
	REST_US = 10 * 1000
};

struct enforcement {
	struct b4ns_container *container;
	GPtrArray *layers; /* a GArray of struct clause for each config that has rules */
	int fd;		   /* owns the kernel's tables, and is stored so that they outlive us */
	struct watch *watch;
	char *loaded; /* a digest of what those hold; NULL if they are out of date */
	uint32_t mark;
	struct timer *retry;
	gint64 since;
	bool has_warned;
};

struct enforcement *enforcement_new(struct b4ns_container *container)
{
	struct enforcement made = {
		container,
		g_ptr_array_new_with_free_func((GDestroyNotify)g_array_unref),
		store_take(container->context->store, "rules.%s", container->key),
	};

	return g_memdup2(&made, sizeof(made));
}

static void unload(struct enforcement *enforcement)
{
	g_clear_pointer(&enforcement->watch, watch_free);
	g_clear_pointer(&enforcement->loaded, g_free);
	store_close(enforcement->container->context->store, &enforcement->fd);
}

void enforcement_free(struct enforcement *enforcement)
{
	unload(enforcement);
	timer_cancel(&enforcement->retry);
	g_ptr_array_unref(enforcement->layers);
	g_free(enforcement);
}

static void report_refusal(const struct nlmsghdr *message, void *container)
{
	struct b4ns_connection refusal;

	if (nftables_read_refusal(message, &refusal))
		event_connection(container, &refusal);
}

/* Under a flood the socket overflows, so some refusals go uncounted. */
static void on_refusals(void *data, G_GNUC_UNUSED uint32_t events)
{
	struct enforcement *enforcement = data;

	netlink_read_events(enforcement->fd, report_refusal, enforcement->container);
	watch_rest(enforcement->watch, REST_US);
}

/* A link that the container has put into a bridge of its own is not its engine's. */
static GPtrArray *list_links(struct routes *routes)
{
	g_autoptr(GArray) links = links_list(routes);
	GPtrArray *names = g_ptr_array_new_with_free_func(g_free);

	for (guint i = 0; links && i < links->len; i++) {
		const struct link *link = &g_array_index(links, struct link, i);

		if (link_leads_out(link) || link->ifindex == LOOPBACK_IFINDEX)
			g_ptr_array_add(names, g_strdup(link->name));
	}
	return names;
}

static char *digest(const GPtrArray *layers, const GPtrArray *links)
{
	g_autoptr(GChecksum) sum = g_checksum_new(G_CHECKSUM_SHA256);

	for (guint i = 0; i < layers->len; i++) {
		const GArray *clauses = layers->pdata[i];

		g_checksum_update(sum, (const guchar *)&clauses->len, sizeof(clauses->len));
		for (guint k = 0; k < clauses->len; k++) /* without the padding */
			g_checksum_update(sum,
					  (const guchar *)&g_array_index(clauses, struct clause, k),
					  offsetof(struct clause, rule.is_default) + 1);
	}
	for (guint i = 0; i < links->len; i++)
		g_checksum_update(sum, links->pdata[i], (gssize)strlen(links->pdata[i]) + 1);
	return g_strdup(g_checksum_get_string(sum));
}

static int open_netfilter(void *fd)
{
	*(int *)fd = netlink_open(NETLINK_NETFILTER, 0);
	return MIN(*(int *)fd, 0);
}

static void warn(struct enforcement *enforcement, const char *what, int error)
{
	if (!enforcement->has_warned)
		container_log(enforcement->container, B4NS_LOG_ERROR,
			      "its deny rules do not hold for %s: nftables: %s", what,
			      g_strerror(-error));
	enforcement->has_warned = true;
}

/* The new tables are complete before the old ones go. */
static int load(struct enforcement *enforcement, const GPtrArray *links)
{
	struct b4ns_container *container = enforcement->container;
	uint32_t mark = enforcement->mark ? enforcement->mark : g_random_int() | 1U << 31;
	auto_fd fd = -1;
	int result = network_run(container->network, open_netfilter, &fd, sizeof(fd));

	if (result == 0)
		result = nftables_load_rules(fd, enforcement->layers, mark);
	if (result < 0)
		return result;
	result = nftables_guard_links(fd, links);
	if (result < 0)
		warn(enforcement, "packet sockets", result);
	unload(enforcement);
	enforcement->fd = fd_steal(&fd);
	enforcement->mark = mark;
	store_put(container->context->store, enforcement->fd, "rules.%s", container->key);
	enforcement->watch = watch_new(container->loop, WATCH_EVENTS, enforcement->fd, EPOLLIN,
				       on_refusals, enforcement);
	return 0;
}

static void on_retry(void *container)
{
	enforce_begin(container);
}

static void retry_in(struct enforcement *enforcement, gint64 pause)
{
	timer_start(enforcement->container->loop, &enforcement->retry,
		    g_get_monotonic_time() + pause, on_retry, enforcement->container);
}

static void update_kernel(struct enforcement *enforcement, struct routes *routes)
{
	g_autoptr(GPtrArray) links = list_links(routes);
	g_autofree char *wanted = digest(enforcement->layers, links);
	int result;

	timer_cancel(&enforcement->retry);
	if (!g_strcmp0(wanted, enforcement->loaded))
		return;
	g_clear_pointer(&enforcement->loaded, g_free);
	result = load(enforcement, links);
	if (result == 0) {
		enforcement->loaded = g_steal_pointer(&wanted);
		return;
	}
	warn(enforcement, "other protocols than TCP", result);
	retry_in(enforcement, RETRY_US);
}

void enforce_update(struct b4ns_container *container)
{
	struct enforcement *enforcement = container->enforcement;
	struct routes *routes = network_get_routes(container->network);
	g_autoptr(GPtrArray) given = config_list_rules(container->config, container->lacks_rules);

	g_ptr_array_set_size(enforcement->layers, 0);
	if (given->len) {
		g_auto(surroundings_t) around = surroundings_find(container);

		for (guint i = 0; i < given->len; i++)
			g_ptr_array_add(enforcement->layers,
					rules_expand(given->pdata[i], &around));
	}
	if (!given->len)
		unload(enforcement);
	else if (routes)
		update_kernel(enforcement, routes);
}

static bool read_resolvers(pid_t pid, void *container)
{
	surroundings_read_resolvers(container, pid);
	return false;
}

/*
 * No trap need come before a program's first datagram. But a runtime's own process may be closed to
 * us until it has become that program, so we keep trying.
 */
void enforce_begin(struct b4ns_container *container)
{
	struct enforcement *enforcement = container->enforcement;
	gint64 now = g_get_monotonic_time();
	struct network *network = container->network;

	if (container->lacks_rules || config_has_deny_rules(container->config)) {
		enforcement->since = enforcement->since ? enforcement->since : now;
		if (!network_open_unasked(network) && !network_is_host(network))
			retry_in(enforcement, CLAMP((now - enforcement->since) / 16, FIRST_TRY_US,
						    SLOWEST_TRY_US));
		else if (!container->state->resolvers.are_settled)
			network_foreach_process(network, read_resolvers, container);
	}
	enforce_update(container);
}

void enforce_note_call(struct b4ns_container *container, pid_t tid)
{
	struct resolvers *resolvers = &container->state->resolvers;

	if (enforce_has_rules(container) && !resolvers->are_settled &&
	    network_get_routes(container->network)) {
		surroundings_read_resolvers(container, tid);
		resolvers->are_settled = true;
		enforce_update(container);
	}
}

bool enforce_has_rules(const struct b4ns_container *container)
{
	return container->enforcement->layers->len;
}

bool enforce_is_in_kernel(const struct b4ns_container *container)
{
	return container->enforcement->loaded;
}

const struct rule *enforce_find_denial(struct b4ns_container *container,
				       const struct address *destination)
{
	const GPtrArray *layers = container->enforcement->layers;
	const struct in6_addr *ip = &destination->ip;
	const struct rule *denial = NULL;
	bool is_own =
		layers->len &&
		(ip_is_loopback(ip) ||
		 (ip_is_routable(ip) && network_route(container->network, ip).kind == ROUTE_LOCAL));

	for (guint i = 0; !denial && i < layers->len; i++)
		denial = clauses_find_denial(layers->pdata[i], destination, is_own);
	return denial;
}

/* The first packet is sent within the connect, and the kernel lets the rest of its flow pass. */
int enforce_begin_exemption(struct b4ns_container *container, int fd, const struct address *backend)
{
	int own = enforce_find_denial(container, backend) ? sock_get_int(fd, SOL_SOCKET, SO_MARK) :
							    -1;

	if (own != -1)
		sock_set_int(fd, SOL_SOCKET, SO_MARK, (int)container->enforcement->mark);
	return own;
}

void enforce_end_exemption(int fd, int begun)
{
	if (begun != -1)
		sock_set_int(fd, SOL_SOCKET, SO_MARK, begun);
}
