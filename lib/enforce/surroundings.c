/* Finds the addresses that rules depend on: the host's, the container's, and its name servers. */
#include "enforce/surroundings.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/syscall.h>

#include "model/context.h"
#include "network/engine.h"
#include "network/network.h"
#include "sys/fd.h"
#include "sys/proc.h"

/* Docker's own server asks others from within the container, and names them in a comment. */
void resolvers_parse(const char *text, GArray *resolvers)
{
	g_auto(GStrv) lines = g_strsplit(text, "\n", -1);

	for (GStrv line = lines; *line; line++) {
		bool is_named = g_str_has_prefix(*line, "nameserver");
		g_auto(GStrv) words = g_strsplit_set(*line, " \t\r#;[]()", -1);
		struct in6_addr ip;

		for (GStrv word = words;
		     *word && (is_named || g_str_has_prefix(*line, "# ExtServers:")); word++) {
			if (!ip_parse(g_strdelimit(*word, "%", '\0'), &ip))
				continue;
			g_array_append_val(resolvers, ip);
			is_named = false;
		}
	}
}

void surroundings_read_resolvers(struct b4ns_container *container, pid_t pid)
{
	struct open_how how = { O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC,
				.resolve = RESOLVE_IN_ROOT };
	g_autoptr(GArray) found = g_array_new(FALSE, FALSE, sizeof(struct in6_addr));
	auto_fd root = procfs_open(pid, O_PATH, "root");
	auto_fd file = or_errno(syscall(SYS_openat2, root, "/etc/resolv.conf", &how, sizeof(how)));
	struct resolvers *kept = &container->state->resolvers;
	char text[4096];

	if (procfs_read_start(file, text, sizeof(text)) < 0)
		return;
	resolvers_parse(text, found);
	for (kept->count = 0; kept->count < MIN(found->len, G_N_ELEMENTS(kept->ips)); kept->count++)
		kept->ips[kept->count] = g_array_index(found, struct in6_addr, kept->count);
}

/* The subnet of a tap is the stack's invention, or under pasta the host's LAN itself. */
static void find_networks(struct routes *routes, GArray *networks)
{
	g_autoptr(GArray) addresses = links_list_addresses(routes);

	for (guint i = 0; i < MIN(addresses->len, MAX_NETWORKS); i++) {
		const struct link_address *own = &g_array_index(addresses, struct link_address, i);

		if (links_get(routes, own->ifindex).kind == LINK_VETH_OUT)
			g_array_append_val(networks, own->subnet);
	}
}

static void add_alias(struct b4ns_container *container, struct surroundings *around,
		      const struct mapped *mapped)
{
	struct alias alias = {
		mapped->ip,
		routes_default(container->context->routes, ip_family(&mapped->ip)).source,
		mapped->meaning == MEANS_LOOPBACK,
	};

	if (mapped->meaning == MEANS_RESOLVER) {
		g_array_append_val(around->resolvers, mapped->ip);
	} else {
		g_array_append_val(around->aliases, alias);
		g_array_append_val(around->host, mapped->ip);
	}
}

struct surroundings surroundings_find(struct b4ns_container *container)
{
	const struct resolvers *resolvers = &container->state->resolvers;
	struct routes *routes = network_get_routes(container->network);
	g_autoptr(GArray) addresses = links_list_addresses(container->context->routes);
	g_autoptr(GArray) mapped = network_list_mapped(container->network);
	struct surroundings around = {
		g_array_new(FALSE, FALSE, sizeof(struct subnet)),
		g_array_new(FALSE, FALSE, sizeof(struct in6_addr)),
		g_array_new(FALSE, FALSE, sizeof(struct alias)),
		g_array_new(FALSE, FALSE, sizeof(struct in6_addr)),
	};

	if (routes)
		find_networks(routes, around.networks);
	for (guint i = 0; i < addresses->len; i++)
		g_array_append_val(around.host,
				   g_array_index(addresses, struct link_address, i).subnet.ip);
	g_array_append_vals(around.resolvers, resolvers->ips, resolvers->count);
	for (guint i = 0; i < mapped->len; i++)
		add_alias(container, &around, &g_array_index(mapped, struct mapped, i));
	return around;
}

void surroundings_clear(struct surroundings *around)
{
	g_array_unref(around->networks);
	g_array_unref(around->host);
	g_array_unref(around->aliases);
	g_array_unref(around->resolvers);
}
