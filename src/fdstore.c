/* systemd's protocol for keeping a service's descriptors. The keeper speaks it too. */
#include "fdstore.h"

#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common/passing.h"

/* Without FDPOLL=0, systemd drops a socket that is not connected. */
#define KEEP "FDSTORE=1\nFDPOLL=0\nFDNAME="
#define FORGET "FDSTOREREMOVE=1\nFDNAME="

enum { FIRST_PASSED_FD = 3, PATIENCE_US = 500 * 1000 };

static void close_value(void *fd)
{
	close(GPOINTER_TO_INT(fd));
}

GHashTable *fdstore_new(void)
{
	return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, close_value);
}

int fdstore_take(GHashTable *store, const char *name)
{
	void *key, *fd;

	if (!g_hash_table_steal_extended(store, name, &key, &fd))
		return -1;
	g_free(key);
	return GPOINTER_TO_INT(fd);
}

GPtrArray *fdstore_list(GHashTable *store, const char *prefix)
{
	GPtrArray *names = g_ptr_array_new_with_free_func(g_free);
	GHashTableIter iterator;
	void *name;

	g_hash_table_iter_init(&iterator, store);
	while (g_hash_table_iter_next(&iterator, &name, NULL))
		if (g_str_has_prefix(name, prefix))
			g_ptr_array_add(names, g_strdup(name));
	return names;
}

bool fdstore_is_needed(GHashTable *store)
{
	g_autoptr(GPtrArray) filters = fdstore_list(store, "notify.");
	g_autoptr(GPtrArray) claims = fdstore_list(store, FDSTORE_CLAIM);

	return filters->len || (claims->len && g_hash_table_contains(store, FDSTORE_LISTENER));
}

void fdstore_write_text(int link, const char *name, int *fd, const char *text)
{
	bool fresh = *fd < 0;

	if (fresh)
		*fd = memfd_create("bypass4netns-text", MFD_CLOEXEC);
	if (pwrite(*fd, text, strlen(text) + 1, 0) > 0 && fresh)
		fdstore_send(link, name, *fd);
}

char *fdstore_read_text(int fd)
{
	size_t size = (size_t)MAX(lseek(fd, 0, SEEK_END), 0);
	char *text = g_malloc0(size + 1);

	if (pread(fd, text, size, 0) < 0)
		*text = '\0';
	return text;
}

/* The holder closes the pipe when it comes to it. One that is stuck is waited for only once. */
static void await_holder(int link)
{
	static gint64 gave_up;
	gint64 deadline = g_get_monotonic_time() + PATIENCE_US;
	int ends[2];

	if ((gave_up && deadline < gave_up + 10 * PATIENCE_US) || pipe2(ends, O_CLOEXEC) < 0)
		return;
	passing_send(link, "BARRIER=1", ends[1]);
	close(ends[1]);
	while (poll(&(struct pollfd){ .fd = ends[0] }, 1, PATIENCE_US / 1000) <= 0)
		if (g_get_monotonic_time() >= deadline) {
			gave_up = deadline;
			break;
		}
	close(ends[0]);
}

int fdstore_send(int link, const char *name, int fd)
{
	g_autofree char *text = g_strconcat(fd < 0 ? FORGET : KEEP, name, NULL);
	int result = passing_send(link, text, fd);

	/* The holder's copy would keep the port from whoever asks for it next. */
	if (result == 0 && fd < 0 && g_str_has_prefix(name, "port."))
		await_holder(link);
	return result;
}

ssize_t fdstore_receive(int link, GHashTable *store, char *text, size_t size)
{
	g_autoptr(GArray) fds = passing_new_fds();
	ssize_t length = passing_receive(link, text, size - 1, fds, 0);

	text[MAX(length, 0)] = '\0';
	if (g_str_has_prefix(text, KEEP) && fds->len)
		g_hash_table_replace(store, g_strdup(text + strlen(KEEP)),
				     GINT_TO_POINTER(passing_take_fd(fds)));
	else if (g_str_has_prefix(text, FORGET))
		g_hash_table_remove(store, text + strlen(FORGET));
	return length;
}

static gint64 read_number(const char *variable)
{
	const char *text = g_getenv(variable);

	return text ? g_ascii_strtoll(text, NULL, 10) : 0;
}

int fdstore_from_systemd(GHashTable *store, bool *can_store)
{
	const char *path = g_getenv("NOTIFY_SOCKET"), *listed = g_getenv("LISTEN_FDNAMES");
	gint64 count = read_number("LISTEN_PID") == getpid() ? read_number("LISTEN_FDS") : 0;
	g_auto(GStrv) names = g_strsplit(listed ? listed : "", ":", -1);
	guint named = g_strv_length(names);
	int link = path ? passing_connect(path, SOCK_DGRAM) : -1;

	for (guint i = 0; i < count; i++) {
		int fd = FIRST_PASSED_FD + (int)i, listening = 0;
		socklen_t length = sizeof(listening);

		/* A socket unit may call its socket anything. Of ours, only a claim's listens. */
		if (i >= named || !g_str_has_prefix(names[i], FDSTORE_CLAIM_FD))
			getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &listening, &length);
		if (listening || i < named)
			g_hash_table_replace(store,
					     g_strdup(listening ? FDSTORE_LISTENER : names[i]),
					     GINT_TO_POINTER(fd));
	}
	/* Only systemd 254 and later say whether there is a store. Our socket's unit has one. */
	*can_store = link >= 0 && (count > 0 || read_number("FDSTORE") > 0);
	return MAX(link, -1);
}
