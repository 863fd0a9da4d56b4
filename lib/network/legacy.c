/*
 * Reads legacy iptables, which announces no change. /proc lists the tables that the namespace has
 * ever used. But if it was made together with its user namespace, as RootlessKit makes it, that
 * list belongs to the real root. Then we ask for each table, which creates it empty.
 */
#include "network/legacy.h"

#include <fcntl.h>
#include <glib.h>
#include <netinet/in.h>
#include <string.h>

#include <linux/netfilter_ipv4/ip_tables.h>
#include <linux/netfilter_ipv6/ip6_tables.h>

#include "network/ruleset.h"
#include "sys/fd.h"
#include "sys/lock.h"
#include "sys/proc.h"
#include "sys/sock.h"

enum { LOOKS = 16, ATTEMPTS = 4, MAX_TABLE_SIZE = 32 << 20 };

struct look {
	uint64_t namespace;
	gint64 when;
};

struct legacy_looks {
	pthread_mutex_t lock;
	struct look latest[LOOKS];
};

static const struct family {
	const char *list, *module, *table_modules;
	int domain, level;
	size_t entry_size;
} families[LEGACY_FAMILIES] = {
	{ "/proc/self/net/ip_tables_names", "/sys/module/ip_tables/initstate",
	  "/sys/module/iptable_", AF_INET, IPPROTO_IP, sizeof(struct ipt_entry) },
	{ "/proc/self/net/ip6_tables_names", "/sys/module/ip6_tables/initstate",
	  "/sys/module/ip6table_", AF_INET6, IPPROTO_IPV6, sizeof(struct ip6t_entry) },
};

static const struct table {
	const char *name;
	int32_t priority;
} tables[] = {
	{ "raw", NF_IP_PRI_RAW },	{ "mangle", NF_IP_PRI_MANGLE },	    { "nat" },
	{ "filter", NF_IP_PRI_FILTER }, { "security", NF_IP_PRI_SECURITY },
};

static bool lists_a_table(const struct legacy *legacy)
{
	char first;

	return (legacy->lists[0] >= 0 && pread(legacy->lists[0], &first, 1, 0) > 0) ||
	       (legacy->lists[1] >= 0 && pread(legacy->lists[1], &first, 1, 0) > 0);
}

void legacy_open(struct legacy *legacy)
{
	for (size_t i = 0; i < LEGACY_FAMILIES; i++)
		legacy->lists[i] = or_errno(open(families[i].list, O_RDONLY | O_CLOEXEC));
	for (size_t i = 0; i < LEGACY_FAMILIES; i++)
		legacy->sockets[i] =
			legacy->lists[i] == -EACCES || lists_a_table(legacy) ?
				or_errno(socket(families[i].domain, SOCK_DGRAM | SOCK_CLOEXEC, 0)) :
				-EBADF;
}

void legacy_close(struct legacy *legacy)
{
	for (size_t i = 0; i < LEGACY_FAMILIES; i++) {
		fd_clear(&legacy->lists[i]);
		fd_clear(&legacy->sockets[i]);
	}
}

bool legacy_is_complete(const struct legacy *legacy)
{
	for (size_t i = 0; i < LEGACY_FAMILIES; i++)
		if (legacy->lists[i] == -EMFILE || legacy->sockets[i] == -EMFILE ||
		    (legacy->lists[i] == -ENOENT && access(families[i].list, F_OK) == 0))
			return false;
	return legacy->sockets[0] != -EBADF || !lists_a_table(legacy);
}

/* To ask for a table that is not in use would create it, and might load its module. */
static bool may_be_used(const struct legacy *legacy, size_t family, const char *table)
{
	g_autofree char *module = g_strconcat(families[family].table_modules, table, NULL);
	char names[128];

	if (legacy->sockets[family] == -EAFNOSUPPORT)
		return false;
	if (legacy->lists[family] == -EACCES)
		return access(families[family].module, F_OK) < 0 || access(module, F_OK) == 0;
	return procfs_read_start(legacy->lists[family], names, sizeof(names)) > 0 &&
	       strstr(names, table);
}

/* Adds its chains, if it has rules. IPv6 has the same requests. EAGAIN says that it has changed. */
static int read_table(const struct family *family, int fd, const struct table *table,
		      GArray *chains, GPtrArray *memory)
{
	struct ipt_getinfo info = { 0 }, after;
	socklen_t size = sizeof(info);
	struct ipt_get_entries *entries;
	guint before = chains->len;
	bool has_rules;

	g_strlcpy(info.name, table->name, sizeof(info.name));
	if (getsockopt(fd, family->level, IPT_SO_GET_INFO, &info, &size) < 0)
		return errno == ENOENT ? 0 : -errno;
	if (info.size > MAX_TABLE_SIZE)
		return -E2BIG;
	size = sizeof(*entries) + info.size;
	g_ptr_array_add(memory, entries = g_malloc0(size));
	g_strlcpy(entries->name, table->name, sizeof(entries->name));
	entries->size = info.size;
	if (getsockopt(fd, family->level, IPT_SO_GET_ENTRIES, entries, &size) < 0)
		return -errno;
	/* Another table of the same size may have come between, with its chains elsewhere. */
	after = info;
	size = sizeof(after);
	if (getsockopt(fd, family->level, IPT_SO_GET_INFO, &after, &size) < 0 ||
	    memcmp(&after, &info, sizeof(info)) != 0)
		return -EAGAIN;
	/* An empty table has a policy for each hook, and one last entry. */
	has_rules = info.num_entries != (unsigned int)__builtin_popcount(info.valid_hooks) + 1;
	for (unsigned int hook = 0; hook < NF_INET_NUMHOOKS; hook++) {
		struct base_chain chain = { { family->domain == AF_INET ? NFPROTO_IPV4 :
									  NFPROTO_IPV6 },
					    hook,
					    table->priority,
					    .is_nat = g_str_equal(table->name, "nat"),
					    .entries = (char *)entries + sizeof(*entries),
					    .start = info.hook_entry[hook] };
		struct xt_standard_target policy;

		if (!(info.valid_hooks & (1U << hook)))
			continue;
		memcpy(&policy, chain.entries + info.underflow[hook] + family->entry_size,
		       sizeof(policy));
		chain.drops = policy.verdict != -NF_ACCEPT - 1;
		has_rules |= chain.drops;
		g_array_append_val(chains, chain);
	}
	g_array_set_size(chains, has_rules ? chains->len : before);
	return 0;
}

GArray *legacy_read_chains(const struct legacy *legacy, GPtrArray *memory)
{
	g_autoptr(GArray) chains = g_array_new(FALSE, FALSE, sizeof(struct base_chain));

	for (size_t i = 0; i < LEGACY_FAMILIES; i++) {
		for (size_t k = 0; k < G_N_ELEMENTS(tables); k++) {
			int result = may_be_used(legacy, i, tables[k].name) ? -EAGAIN : 0;

			for (int n = 0; result == -EAGAIN && n < ATTEMPTS; n++)
				result = read_table(&families[i], legacy->sockets[i], &tables[k],
						    chains, memory);
			if (result < 0)
				return NULL;
		}
	}
	return g_steal_pointer(&chains);
}

static bool is_used_now(const struct legacy *legacy)
{
	g_autoptr(GPtrArray) memory = NULL;
	g_autoptr(GArray) chains = NULL;

	if (legacy->lists[0] != -EACCES && legacy->lists[1] != -EACCES)
		return lists_a_table(legacy);
	memory = g_ptr_array_new_with_free_func(g_free);
	chains = legacy_read_chains(legacy, memory);
	return !chains || chains->len;
}

struct legacy_looks *legacy_looks_new(void)
{
	struct legacy_looks *looks = g_new0(struct legacy_looks, 1);

	looks->lock = MUTEX_INIT;
	return looks;
}

void legacy_looks_free(struct legacy_looks *looks)
{
	g_free(looks);
}

/* Notes a look if it is the namespace's latest, and returns the time of the latest. */
static gint64 note_look(struct legacy_looks *looks, struct look look)
{
	WITH_LOCK(&looks->lock);
	struct look *place = looks->latest;

	for (struct look *each = place; each < looks->latest + LOOKS; each++)
		if (place->namespace != look.namespace &&
		    (each->namespace == look.namespace || each->when < place->when))
			place = each;
	if (place->namespace != look.namespace || place->when < look.when)
		*place = look;
	return place->when;
}

bool legacy_is_used(const struct legacy *legacy, struct legacy_looks *looks, gint64 *when)
{
	/* Without a socket there is only the list, which is quickly read. */
	struct look look = { legacy->sockets[0] < 0 ?
				     0 :
				     sock_get_u64(legacy->sockets[0], SO_NETNS_COOKIE) };
	gint64 latest = look.namespace ? note_look(looks, look) : 0;

	if (latest > *when) {
		*when = latest;
		return false;
	}
	*when = look.when = g_get_monotonic_time();
	if (is_used_now(legacy))
		return true;
	if (look.namespace)
		note_look(looks, look);
	return false;
}
