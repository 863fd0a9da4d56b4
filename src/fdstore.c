/* systemd's protocol for keeping a service's descriptors. The descriptor holder speaks it too. */
#include "fdstore.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

#include "common/fd.h"
#include "common/passing.h"

/* Without FDPOLL=0, systemd drops a socket that is not connected. */
#define KEEP "FDSTORE=1\nFDPOLL=0\nFDNAME="
#define FORGET "FDSTOREREMOVE=1\nFDNAME="

static void close_value(void *fd)
{
	close(GPOINTER_TO_INT(fd));
}

GHashTable *fdstore_new(void)
{
	return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, close_value);
}

int fdstore_take(GHashTable *fds, const char *name)
{
	void *key, *fd;

	if (!g_hash_table_steal_extended(fds, name, &key, &fd))
		return -1;
	g_free(key);
	return GPOINTER_TO_INT(fd);
}

int fdstore_take_at(GHashTable *fds, const char *prefix, const char *key)
{
	g_autofree char *name = g_strconcat(prefix, key, NULL);

	return fdstore_take(fds, name);
}

GPtrArray *fdstore_list(GHashTable *fds, const char *prefix)
{
	GPtrArray *names = g_ptr_array_new_with_free_func(g_free);
	GHashTableIter iterator;
	void *name;

	g_hash_table_iter_init(&iterator, fds);
	while (g_hash_table_iter_next(&iterator, &name, NULL))
		if (g_str_has_prefix(name, prefix))
			g_ptr_array_add(names, g_strdup(name));
	return names;
}

static bool send_by(int link, const char *text, int fd, gint64 deadline)
{
	int result;

	while ((result = passing_send(link, text, fd)) == -EAGAIN &&
	       fd_wait_until(link, POLLOUT, deadline))
		;
	return result == 0;
}

bool fdstore_send(int link, const char *name, int fd, gint64 deadline)
{
	g_autofree char *text = g_strconcat(fd < 0 ? FORGET : KEEP, name, NULL);

	return send_by(link, text, fd, deadline);
}

/* The other end closes the pipe when it comes to it. With no room for a pipe, we cannot know. */
bool fdstore_flush(int link, gint64 deadline)
{
	int ends[2];
	bool done;

	if (pipe2(ends, O_CLOEXEC) < 0)
		return true;
	done = send_by(link, "BARRIER=1", ends[1], deadline);
	close(ends[1]);
	done = done && fd_wait_until(ends[0], POLLIN, deadline);
	close(ends[0]);
	return done;
}

ssize_t fdstore_receive(int link, GHashTable *fds, char *text, size_t size)
{
	g_autoptr(GArray) passed = passing_new_fds();
	ssize_t length = passing_receive(link, text, size - 1, passed, 0);

	text[MAX(length, 0)] = '\0';
	if (g_str_has_prefix(text, KEEP) && passed->len)
		g_hash_table_replace(fds, g_strdup(text + strlen(KEEP)),
				     GINT_TO_POINTER(passing_take_fd(passed)));
	else if (g_str_has_prefix(text, FORGET))
		g_hash_table_remove(fds, text + strlen(FORGET));
	return length;
}
