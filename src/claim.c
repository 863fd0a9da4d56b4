/*
 * Claims: who asked for which settings, and for how long.
 *
 * The library's container is one network namespace. Several parties may have a say in it: each
 * member of a pod, a CNI plugin, nerdctl. Each has a claim, which holds its ports until the
 * container is there, and takes them back when it ends. Other settings stay for the container's
 * life. A claim is one JSON record and up to two descriptors, all in the store.
 */
#include "claim.h"

#include <malloc.h>
#include <sys/epoll.h>
#include <sys/stat.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "common/cli.h"
#include "common/fd.h"
#include "common/process.h"
#include "fdstore.h"

enum { RESERVATION_US = 30 * G_USEC_PER_SEC, RETRY_US = 50 * 1000, RETRIES = 100 };

struct claims {
	GPtrArray *all;
	int epoll; /* the clock, and the holders */
	int clock;
	size_t containers; /* how many there were when we last looked */
};

struct claim *claims_get(const struct daemon *daemon, guint index)
{
	const GPtrArray *all = daemon->claims ? daemon->claims->all : NULL;

	return all && index < all->len ? all->pdata[index] : NULL;
}

struct claim *claims_find(const struct daemon *daemon, enum claim_kind kind, const char *id)
{
	struct claim *claim, *newest = NULL;

	for (guint i = 0; (claim = claims_get(daemon, i)); i++)
		if (claim->kind == kind && g_str_equal(claim->id, id))
			newest = claim;
	return newest;
}

static void watch(int epoll, int fd)
{
	if (fd >= 0)
		epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &(struct epoll_event){ EPOLLIN, { .fd = fd } });
}

/* The store's copy would keep it in the set. */
static void unwatch_and_close(int epoll, int fd)
{
	if (fd < 0)
		return;
	epoll_ctl(epoll, EPOLL_CTL_DEL, fd, NULL);
	close(fd);
}

static void set_clock(const struct daemon *daemon)
{
	const struct claim *claim;
	gint64 first = 0;

	for (guint i = 0; (claim = claims_get(daemon, i)); i++)
		if (claim->due && (!first || claim->due < first))
			first = claim->due;
	timerfd_settime(
		daemon->claims->clock, TFD_TIMER_ABSTIME,
		&(struct itimerspec){ .it_value = { (time_t)(first / G_USEC_PER_SEC),
						    (long)(first % G_USEC_PER_SEC * 1000) } },
		NULL);
}

static void set_due(struct claim *claim, gint64 due)
{
	if (claim->due == due)
		return;
	claim->due = due;
	set_clock(claim->daemon);
}

static struct claim *enlist(struct daemon *daemon, JsonObject *record, const char *key, int fd,
			    int holder)
{
	struct claim *claim = g_new(struct claim, 1);

	*claim = (struct claim){ daemon,	   .id = json_get_text(record, "id"),
				 .record = record, .record_fd = -1,
				 .fd = fd,	   .holder = holder };
	claim->kind = (enum claim_kind)json_get_number(claim->record, "kind");
	g_strlcpy(claim->key, key, sizeof(claim->key));
	g_ptr_array_add(daemon->claims->all, claim);
	watch(daemon->claims->epoll, holder);
	if (claim->kind == CLAIM_BYPASS)
		watch(daemon->listeners, fd);
	if (claim->kind == CLAIM_RESERVATION)
		set_due(claim, json_get_number(claim->record, "made") + RESERVATION_US);
	return claim;
}

static void free_claim(void *data)
{
	struct claim *claim = data;

	unwatch_and_close(claim->daemon->listeners, claim->fd);
	unwatch_and_close(claim->daemon->claims->epoll, claim->holder);
	if (claim->record_fd >= 0)
		close(claim->record_fd);
	b4ns_config_unref(claim->held);
	b4ns_config_unref(claim->heir);
	b4ns_container_unref(claim->container);
	json_object_unref(claim->record);
	g_free(claim);
}

static void store_fd(const struct claim *claim, const char *prefix, int fd, bool keep)
{
	g_autofree char *name = g_strconcat(prefix, claim->key, NULL);

	if (fd >= 0)
		fdstore_send(claim->daemon->store, name, keep ? fd : -1);
}

static void store_fds(const struct claim *claim, bool keep)
{
	store_fd(claim, FDSTORE_CLAIM_FD, claim->fd, keep);
	store_fd(claim, FDSTORE_CLAIM_HOLDER, claim->holder, keep);
	store_fd(claim, FDSTORE_CLAIM, claim->record_fd, keep);
}

void claim_save(struct claim *claim)
{
	g_autofree char *name = g_strconcat(FDSTORE_CLAIM, claim->key, NULL);
	g_autofree char *text = json_print_object(claim->record, false);

	if (claim->record_fd < 0)
		store_fds(claim, true);
	fdstore_write_text(claim->daemon->store, name, &claim->record_fd, text);
}

struct claim *claim_new(struct daemon *daemon, enum claim_kind kind, const char *id,
			const GArray *settings, int fd, pid_t holder)
{
	/* Stand-ins are forks of one keeper, and may draw the same random numbers. */
	g_autofree char *key =
		g_strdup_printf("%08x%08x", g_random_int(), (guint32)g_get_real_time());
	JsonObject *record = json_object_new();

	json_object_set_int_member(record, "kind", kind);
	json_object_set_string_member(record, "id", id);
	json_object_set_int_member(record, "made", g_get_monotonic_time());
	json_object_set_array_member(record, "settings", claim_write_settings(settings));
	return enlist(daemon, record, key, fd, process_open(holder));
}

void claim_take_details(struct claim *claim, JsonObject *from)
{
	static const char *const names[] = { "name", "netns", "enginePorts" };

	for (size_t i = 0; i < G_N_ELEMENTS(names); i++)
		if (json_object_has_member(from, names[i]))
			json_object_set_member(claim->record, names[i],
					       json_object_dup_member(from, names[i]));
}

void claim_end(struct claim *claim)
{
	if (!claim)
		return;
	if (claim->container && b4ns_container_is_attached(claim->container))
		claim_withdraw_ports(claim);
	store_fds(claim, false);
	set_due(claim, 0);
	g_ptr_array_remove(claim->daemon->claims->all, claim);
}

/* Only one of a container's pod claims can inherit its config. Any other reserves anew. */
static void take_container(struct claim *claim, struct b4ns_container *container)
{
	struct b4ns_config *config = b4ns_container_get_config(container);
	const struct claim *other;

	claim->container = b4ns_container_ref(container);
	for (guint i = 0; (other = claims_get(claim->daemon, i)) && other->heir != config; i++)
		;
	if (claim->kind == CLAIM_POD && !other)
		claim->heir = b4ns_config_ref(config);
}

void claim_bind(struct claim *claim, struct b4ns_container *container)
{
	JsonArray *slow;

	take_container(claim, container);
	set_due(claim, 0);
	json_object_set_string_member(claim->record, "container",
				      b4ns_container_get_name(container));
	claim_save(claim);
	while (b4ns_context_get_container(claim->daemon->context,
					  claim->daemon->claims->containers))
		claim->daemon->claims->containers++;
	slow = json_get_list(claim->record, "enginePorts", G_TYPE_STRING);
	for (guint i = 0; i < json_list_length(slow); i++) {
		const char *port = json_array_get_string_element(slow, i);

		cli_say(B4NS_LOG_WARNING, "%.64s: port %s " CLI_ENGINE_PORT_ADVICE, claim->id, port,
			port);
	}
}

bool claim_place(struct claim *claim, struct b4ns_container *container, GError **error)
{
	bool good = container ? claim_apply(claim, b4ns_container_get_config(container), error) :
				claim_hold(claim, error);

	if (container)
		claim_bind(claim, container);
	else
		claim_save(claim);
	if (!good)
		claim_end(claim);
	return good;
}

bool claim_has_process(const struct claim *claim, pid_t pid)
{
	auto_fd network = claim->kind == CLAIM_POD ? process_open_network(pid) : -1;
	struct stat ours, theirs;

	return network >= 0 && fstat(claim->fd, &ours) == 0 && fstat(network, &theirs) == 0 &&
	       ours.st_ino == theirs.st_ino;
}

/* A dying process leaves its filter before it closes its sockets, so a port may lag. */
static void hold_again(struct claim *claim)
{
	g_autoptr(GError) error = NULL;
	bool again = !claim_hold(claim, &error) && claim->kind == CLAIM_POD &&
		     claim->retries++ < RETRIES;

	if (claim->kind == CLAIM_POD)
		set_due(claim, again ? g_get_monotonic_time() + RETRY_US : 0);
	if (again)
		return;
	claim->retries = 0;
	if (error)
		cli_say(B4NS_LOG_ERROR, "%.64s: %s", claim->id, error->message);
}

void claim_lose_container(struct claim *claim)
{
	if (claim->kind == CLAIM_MEMBER) {
		claim_end(claim);
		return;
	}
	g_clear_pointer(&claim->container, b4ns_container_unref);
	if (claim->kind == CLAIM_POD) {
		json_object_remove_member(claim->record, "container");
		claim_save(claim);
		if (!claim_inherit(claim))
			hold_again(claim);
	}
}

static void end_by_holder(const struct daemon *daemon, int fd)
{
	struct claim *claim;

	for (guint i = 0; (claim = claims_get(daemon, i)) && claim->holder != fd; i++)
		;
	claim_end(claim);
}

void claims_settle(struct daemon *daemon)
{
	struct claims *claims = daemon->claims;
	gint64 now = g_get_monotonic_time();
	struct epoll_event event;

	/* A container that has just ended may have had the id or the ports that are wanted next. */
	b4ns_context_dispatch(daemon->context);
	for (guint i = claims->all->len; i-- > 0;) {
		struct claim *claim = claims->all->pdata[i];
		bool due = claim->due && claim->due <= now;

		if (due && claim->kind == CLAIM_RESERVATION)
			claim_end(claim);
		else if (due)
			hold_again(claim);
		else if (claim->container && !b4ns_container_is_attached(claim->container))
			claim_lose_container(claim);
	}
	while (epoll_wait(claims->epoll, &event, 1, 0) == 1 && event.data.fd != claims->clock)
		end_by_holder(daemon, event.data.fd);
	for (claims->containers = 0;
	     b4ns_context_get_container(daemon->context, claims->containers);)
		claims->containers++;
}

/* An event handler would do, but with one the library describes every socket that it switches. */
void claims_notice_ends(struct daemon *daemon)
{
	size_t known = daemon->claims->containers;

	if (!known || b4ns_context_get_container(daemon->context, known - 1))
		return;
	claims_settle(daemon);
#ifdef __GLIBC__
	/* Or what a crowd of containers used would stay resident, behind the few that outlive it.
	 */
	malloc_trim(0);
#endif
}

static int compare_ages(const void *a, const void *b)
{
	gint64 first = json_get_number((*(struct claim *const *)a)->record, "made");
	gint64 second = json_get_number((*(struct claim *const *)b)->record, "made");

	return (first > second) - (first < second);
}

static void restore_claim(struct daemon *daemon, GHashTable *store, const char *name)
{
	const char *key = name + strlen(FDSTORE_CLAIM);
	g_autofree char *fd_name = g_strconcat(FDSTORE_CLAIM_FD, key, NULL);
	g_autofree char *holder_name = g_strconcat(FDSTORE_CLAIM_HOLDER, key, NULL);
	g_autofree char *text =
		fdstore_read_text(GPOINTER_TO_INT(g_hash_table_lookup(store, name)));
	JsonObject *record = json_read_object(text, strlen(text), NULL);

	if (record)
		enlist(daemon, record, key, fdstore_take(store, fd_name),
		       fdstore_take(store, holder_name))
			->record_fd = fdstore_take(store, name);
}

void claims_open(struct daemon *daemon, GHashTable *store)
{
	g_autoptr(GPtrArray) names = fdstore_list(store, FDSTORE_CLAIM);
	struct claims *claims = g_new(struct claims, 1);

	*claims = (struct claims){ g_ptr_array_new_with_free_func(free_claim),
				   epoll_create1(EPOLL_CLOEXEC),
				   timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC) };
	watch(claims->epoll, claims->clock);
	daemon->claims = claims;
	for (guint i = 0; i < names->len; i++)
		restore_claim(daemon, store, names->pdata[i]);
	g_ptr_array_sort(claims->all, compare_ages);
}

void claims_hold_waiting(struct daemon *daemon)
{
	struct claim *claim;

	for (guint i = 0; (claim = claims_get(daemon, i)); i++)
		if (!json_object_has_member(claim->record, "container"))
			hold_again(claim);
}

/* Two runtimes may have given one name, and then a member's process decides. */
static struct b4ns_container *find_resumed(const struct claim *claim)
{
	struct b4ns_container *container, *found = NULL;

	for (size_t i = 0; (container = b4ns_context_get_container(claim->daemon->context, i)); i++)
		if (g_str_equal(b4ns_container_get_name(container),
				json_get_text(claim->record, "container")) &&
		    (!found || b4ns_container_has_process(
				       container, (pid_t)json_get_number(claim->record, "pid"))))
			found = container;
	return found;
}

void claims_find_resumed(struct daemon *daemon)
{
	for (guint i = daemon->claims->all->len; i-- > 0;) {
		struct claim *claim = daemon->claims->all->pdata[i];
		struct b4ns_container *container = claim->held ? NULL : find_resumed(claim);

		if (container)
			take_container(claim, container);
		else if (!claim->held)
			claim_lose_container(claim);
	}
	claims_settle(daemon);
}

void claims_store(struct daemon *daemon)
{
	const struct claim *claim;

	for (guint i = 0; (claim = claims_get(daemon, i)); i++)
		store_fds(claim, true);
}

int claims_get_fd(const struct daemon *daemon)
{
	return daemon->claims->epoll;
}

void claims_close(struct daemon *daemon)
{
	struct claims *claims = daemon->claims;

	g_ptr_array_unref(claims->all);
	close(claims->clock);
	close(claims->epoll);
	g_clear_pointer(&daemon->claims, g_free);
}
