/*
 * The worker's side of the store: who is given copies of our descriptors.
 *
 * The descriptor holder gets them all. systemd gets a second copy, for when every process of the
 * unit is killed at once, but only so much. It passes the names back in one environment variable,
 * and could never start us again if that exceeded the kernel's 128 KiB. It also compares each new
 * descriptor with all that it has, which for 5,000 ports takes half a minute. A port that it lacks
 * can be reserved anew.
 */
#include "store.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/fd.h"
#include "common/passing.h"
#include "common/process.h"
#include "fdstore.h"
#include "numbers.h"

enum {
	FIRST_PASSED_FD = 3,
	PROMPT_US = 20 * 1000,
	PATIENCE_US = 3 * G_USEC_PER_SEC,
	MOST_NAME_BYTES = 120 * 1024,
	MOST_SOCKETS = 1024,
};

struct store {
	pthread_mutex_t lock; /* libc's, since ThreadSanitizer cannot see into GLib's */
	GHashTable *all;
	int holder, holder_process;
	int systemd;
	bool has_systemd, feeds_systemd;
	GHashTable *in_systemd; /* from each name to its socket's inode, or 0 */
	size_t name_bytes, sockets;
	gint64 systemd_stalled; /* when it last kept us waiting in vain */
};

static gint64 read_number(const char *variable)
{
	const char *text = g_getenv(variable);

	return text ? g_ascii_strtoll(text, NULL, 10) : 0;
}

/* -1 if fd is no socket. */
static int get_option(int fd, int option)
{
	int value = -1;

	getsockopt(fd, SOL_SOCKET, option, &value, &(socklen_t){ sizeof(value) });
	return value;
}

/* Only a socket's name is ever used again for another. */
static void *get_inode(int fd)
{
	struct stat status;

	return fstat(fd, &status) == 0 && S_ISSOCK(status.st_mode) ?
		       GSIZE_TO_POINTER(status.st_ino) :
		       NULL;
}

static void note_in_systemd(struct store *store, const char *name, int fd)
{
	void *inode = get_inode(fd);

	g_hash_table_insert(store->in_systemd, g_strdup(name), inode);
	store->name_bytes += strlen(name) + 1;
	store->sockets += inode != NULL;
}

static void meet_systemd(struct store *store, GHashTable *fds)
{
	const char *path = g_getenv("NOTIFY_SOCKET"), *listed = g_getenv("LISTEN_FDNAMES");
	gint64 count = read_number("LISTEN_PID") == getpid() ? read_number("LISTEN_FDS") : 0;
	g_auto(GStrv) names = g_strsplit(listed ? listed : "", ":", -1);
	guint named = g_strv_length(names);

	for (guint i = 0; i < count; i++) {
		int fd = numbers_move_up(FIRST_PASSED_FD + (int)i);
		const char *name = i < named ? names[i] : "";

		/* A socket unit may call its socket anything. */
		if (get_option(fd, SO_DOMAIN) == AF_UNIX && get_option(fd, SO_ACCEPTCONN) == 1 &&
		    !g_str_has_prefix(name, FDSTORE_RECORD_FD))
			name = FDSTORE_SYSTEMDS_LISTENER;
		else
			note_in_systemd(store, name, fd);
		g_hash_table_replace(fds, g_strdup(name), GINT_TO_POINTER(fd));
	}
	store->systemd = path ? passing_connect(path, SOCK_DGRAM | SOCK_NONBLOCK) : -1;
	/* Only systemd 254 and later say whether there is a store. Our socket's unit has one. */
	store->has_systemd = store->systemd >= 0 && (count > 0 || read_number("FDSTORE") > 0);
}

struct store *store_new(GHashTable *fds)
{
	struct store *store = g_new0(struct store, 1);

	pthread_mutex_init(&store->lock, NULL);
	store->all = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	store->in_systemd = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	store->holder = store->holder_process = store->systemd = -1;
	if (fds)
		meet_systemd(store, fds);
	return store;
}

void store_free(struct store *store)
{
	fd_close(&store->systemd);
	g_hash_table_unref(store->all);
	g_hash_table_unref(store->in_systemd);
	pthread_mutex_destroy(&store->lock);
	g_free(store);
}

bool store_has_systemd(const struct store *store)
{
	return store->has_systemd;
}

static void note(void *name, void *fd, void *all)
{
	g_hash_table_replace(all, g_strdup(name), fd);
}

void store_adopt(struct store *store, GHashTable *fds)
{
	g_hash_table_foreach(fds, note, store->all);
}

GHashTable *store_get_all(const struct store *store)
{
	return store->all;
}

void store_set_holder(struct store *store, int link, int process)
{
	store->holder = link;
	store->holder_process = process;
}

static bool send_to_holder(const struct store *store, const char *name, int fd, bool flush,
			   gint64 patience)
{
	gint64 deadline = g_get_monotonic_time() + patience;

	return fdstore_send(store->holder, name, fd, deadline) &&
	       (!flush || fdstore_flush(store->holder, deadline));
}

/*
 * One that does not read would hold up containers. If it has been stopped, it is woken. If that
 * does not help, it is killed, and the worker starts another.
 */
static void tell_holder(struct store *store, const char *name, int fd, bool flush)
{
	if (store->holder < 0 || send_to_holder(store, name, fd, flush, PROMPT_US))
		return;
	process_signal(store->holder_process, SIGCONT);
	if (send_to_holder(store, name, fd, flush, PATIENCE_US))
		return;
	store->holder = -1;
	if (process_signal(store->holder_process, SIGKILL))
		fd_wait(store->holder_process, 1);
}

/* If systemd is stuck, it is waited for only now and then. */
static bool send_to_systemd(struct store *store, const char *name, int fd, bool flush)
{
	gint64 now = g_get_monotonic_time();
	bool waits = !store->systemd_stalled || now > store->systemd_stalled + 10 * PATIENCE_US;
	gint64 deadline = now + (waits ? PATIENCE_US : 0);
	bool sent = fdstore_send(store->systemd, name, fd, deadline);

	if (waits && (!sent || (flush && !fdstore_flush(store->systemd, deadline))))
		store->systemd_stalled = now;
	return sent;
}

static void tell_systemd(struct store *store, const char *name, int fd, bool flush)
{
	static const char *const listeners[] = { FDSTORE_LISTENER, FDSTORE_SYSTEMDS_LISTENER,
						 FDSTORE_STOPPED, NULL };
	void *inode;

	/* systemd keeps one name for a file, and a hand-over's filter must get the library's. */
	if (!store->feeds_systemd || g_strv_contains(listeners, name) ||
	    g_str_has_prefix(name, "connection"))
		return;
	/* systemd would keep two descriptors under one name. */
	if (g_hash_table_lookup_extended(store->in_systemd, name, NULL, &inode)) {
		if ((fd >= 0 && inode == get_inode(fd)) || !send_to_systemd(store, name, -1, flush))
			return;
		store->name_bytes -= strlen(name) + 1;
		store->sockets -= inode != NULL;
		g_hash_table_remove(store->in_systemd, name);
	}
	if (fd >= 0 && store->name_bytes < MOST_NAME_BYTES &&
	    (store->sockets < MOST_SOCKETS || !get_inode(fd)) &&
	    send_to_systemd(store, name, fd, false))
		note_in_systemd(store, name, fd);
}

static int compare_fds(const void *a, const void *b, void *all)
{
	return GPOINTER_TO_INT(g_hash_table_lookup(all, *(char *const *)a)) -
	       GPOINTER_TO_INT(g_hash_table_lookup(all, *(char *const *)b));
}

void store_sync_systemd(struct store *store)
{
	g_autoptr(GPtrArray) passed = fdstore_list(store->in_systemd, "");
	g_autoptr(GPtrArray) names = fdstore_list(store->all, "");

	store->feeds_systemd = store->has_systemd;
	for (guint i = 0; i < passed->len; i++)
		if (!g_hash_table_contains(store->all, passed->pdata[i]))
			tell_systemd(store, passed->pdata[i], -1, false);
	/* The oldest first, so that the context's own are not crowded out by ports. */
	g_ptr_array_sort_with_data(names, compare_fds, store->all);
	for (guint i = 0; i < names->len; i++)
		tell_systemd(store, names->pdata[i],
			     GPOINTER_TO_INT(g_hash_table_lookup(store->all, names->pdata[i])),
			     false);
}

void store_announce_ready(struct store *store)
{
	while (store->systemd >= 0 && passing_send(store->systemd, "READY=1", -1) == -EAGAIN)
		fd_wait_until(store->systemd, POLLOUT, g_get_monotonic_time() + PATIENCE_US);
}

void store_finish(struct store *store)
{
	process_signal(store->holder_process, SIGCONT);
	store->holder = -1;
	store->feeds_systemd = false;
}

/* Any socket but a TCP connection. Until its copies are closed, nobody else can have its port. */
static bool holds_a_port(int fd)
{
	int type = get_option(fd, SO_TYPE);
	sa_family_t family;

	return type == SOCK_DGRAM ||
	       (type == SOCK_STREAM && getsockopt(fd, SOL_SOCKET, SO_PEERNAME, &family,
						  &(socklen_t){ sizeof(family) }) < 0);
}

static void put(struct store *store, const char *name, int fd)
{
	void *old;
	bool known = g_hash_table_lookup_extended(store->all, name, NULL, &old);
	bool flush = known && fd < 0 && holds_a_port(GPOINTER_TO_INT(old));

	if (fd == (known ? GPOINTER_TO_INT(old) : -1))
		return;
	if (fd >= 0)
		note((void *)name, GINT_TO_POINTER(fd), store->all);
	else
		g_hash_table_remove(store->all, name);
	tell_holder(store, name, fd, flush);
	tell_systemd(store, name, fd, flush);
}

void store_put(const char *name, int fd, void *data)
{
	struct store *store = data;

	pthread_mutex_lock(&store->lock);
	put(store, name, fd);
	pthread_mutex_unlock(&store->lock);
}

void store_put_at(struct store *store, const char *prefix, const char *key, int fd)
{
	g_autofree char *name = g_strconcat(prefix, key, NULL);

	store_put(name, fd, store);
}

void store_write_text(int fd, const char *text)
{
	G_GNUC_UNUSED ssize_t written = pwrite(fd, text, strlen(text) + 1, 0);
}

char *store_read_text(int fd)
{
	size_t size = (size_t)MAX(lseek(fd, 0, SEEK_END), 0);
	char *text = g_malloc0(size + 1);

	if (pread(fd, text, size, 0) < 0)
		*text = '\0';
	return text;
}
