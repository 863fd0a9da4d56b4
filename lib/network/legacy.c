/*
 * Whether a namespace uses legacy iptables, which announces nothing. /proc lists the tables that
 * the namespace has ever used. But if it was made together with its user namespace, as RootlessKit
 * makes it, that list belongs to the real root. Then we ask for each table, which creates it empty.
 */
#include "network/legacy.h"

#include <fcntl.h>
#include <glib.h>
#include <netinet/in.h>
#include <string.h>

#include <linux/netfilter_ipv4/ip_tables.h>
#include <linux/netfilter_ipv6/ip6_tables.h>

#include "sys/fd.h"
#include "sys/lock.h"
#include "sys/sock.h"

enum { LOOKS = 16 };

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

void legacy_open(struct legacy *legacy)
{
	for (size_t i = 0; i < LEGACY_FAMILIES; i++) {
		legacy->lists[i] = or_errno(open(families[i].list, O_RDONLY | O_CLOEXEC));
		legacy->sockets[i] =
			legacy->lists[i] != -EACCES ?
				-EBADF :
				or_errno(socket(families[i].domain, SOCK_DGRAM | SOCK_CLOEXEC, 0));
	}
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
	return true;
}

static bool is_loaded(const struct family *family, const char *table)
{
	g_autofree char *module = g_strconcat(family->table_modules, table, NULL);

	return access(module, F_OK) == 0;
}

/* An empty table has a policy for each hook, and one last entry. IPv6 has the same requests. */
static bool has_rules(const struct family *family, int fd, const char *table)
{
	struct ipt_getinfo info = { 0 };
	socklen_t size = sizeof(info);
	g_autofree struct ipt_get_entries *entries = NULL;

	g_strlcpy(info.name, table, sizeof(info.name));
	if (getsockopt(fd, family->level, IPT_SO_GET_INFO, &info, &size) < 0)
		return errno != ENOENT;
	if (info.num_entries != (unsigned int)__builtin_popcount(info.valid_hooks) + 1)
		return true;
	size = sizeof(*entries) + info.size;
	entries = g_malloc0(size);
	g_strlcpy(entries->name, table, sizeof(entries->name));
	entries->size = info.size;
	if (getsockopt(fd, family->level, IPT_SO_GET_ENTRIES, entries, &size) < 0)
		return true;
	for (unsigned int hook = 0; hook < NF_INET_NUMHOOKS; hook++) {
		struct xt_standard_target policy;

		if (!(info.valid_hooks & (1U << hook)))
			continue;
		memcpy(&policy,
		       (char *)entries + sizeof(*entries) + info.underflow[hook] +
			       family->entry_size,
		       sizeof(policy));
		if (policy.verdict != -NF_ACCEPT - 1)
			return true;
	}
	return false;
}

/* Nobody uses a table whose module is not loaded, and asking for it would load that. */
static bool any_has_rules(const struct family *family, int fd)
{
	static const char *const tables[] = { "filter", "nat", "mangle", "raw" };
	bool has_modules = access(family->module, F_OK) == 0;

	for (size_t i = 0; i < G_N_ELEMENTS(tables); i++)
		if ((!has_modules || is_loaded(family, tables[i])) &&
		    has_rules(family, fd, tables[i]))
			return true;
	return false;
}

static bool look_now(const struct legacy *legacy)
{
	char first;

	for (size_t i = 0; i < LEGACY_FAMILIES; i++)
		if ((legacy->lists[i] >= 0 && pread(legacy->lists[i], &first, 1, 0) > 0) ||
		    (legacy->sockets[i] >= 0 && any_has_rules(&families[i], legacy->sockets[i])))
			return true;
	return false;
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
	if (look_now(legacy))
		return true;
	if (look.namespace)
		note_look(looks, look);
	return false;
}
