/*
 * The API's stream of connections. The containers' threads only add to each reader's buffer, and
 * the main thread writes that out. So a slow reader stalls nobody, and misses what does not fit.
 */
#include "events.h"

#include <errno.h>
#include <pthread.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/cli.h"
#include "common/http.h"
#include "common/process.h"
#include "json.h"
#include "log.h"
#include "loop.h"
#include "status.h"

enum { MOST_READERS = 64, LARGEST_BUFFER = 1024 * 1024, GATHER_US = 20 * 1000 };

struct reader {
	struct daemon *daemon;
	int fd;
	GSource *watch;
	GString *unsent;
	guint64 missed;
};

/* For the daemon's list of readers, and their last two fields. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static JsonObject *new_event(void)
{
	g_autoptr(GDateTime) now = g_date_time_new_now_utc();
	g_autofree char *time = g_date_time_format(now, "%FT%T.%fZ");
	JsonObject *event = json_object_new();

	json_object_set_string_member(event, "time", time);
	return event;
}

static char *print(JsonObject *event)
{
	g_autofree char *text = json_print_object(event, false);

	return cli_escape_controls(text, "\\u%04x");
}

static void add_process(JsonObject *event, pid_t thread)
{
	g_autofree char *status = process_read(thread, "status");
	const char *field = strstr(status, "\nTgid:");
	pid_t pid = field ? (pid_t)strtol(field + strlen("\nTgid:"), NULL, 10) : thread;
	g_autofree char *raw = process_read(pid, "comm");
	g_autofree char *name = g_utf8_make_valid(raw, (gssize)MAX(strlen(raw), 1) - 1);

	json_object_set_int_member(event, "pid", pid);
	json_object_set_string_member(event, "process", name);
}

static void on_connection(struct b4ns_container *container,
			  const struct b4ns_connection *connection, void *data)
{
	const struct daemon *daemon = data;
	g_autoptr(JsonObject) event = new_event();
	g_autofree char *name = log_find_name(container), *line = NULL;

	json_object_set_string_member(event, "id", b4ns_container_get_name(container));
	json_object_set_string_member(event, "name", name ? name : "");
	if (b4ns_connection_get_thread(connection))
		add_process(event, b4ns_connection_get_thread(connection));
	status_describe_connection(event, connection);
	line = print(event);
	pthread_mutex_lock(&lock);
	for (const GList *item = daemon->readers.head; item; item = item->next) {
		struct reader *reader = item->data;

		if (!reader->unsent->len)
			g_source_set_ready_time(reader->watch, g_get_monotonic_time() + GATHER_US);
		if (reader->missed || reader->unsent->len > LARGEST_BUFFER)
			reader->missed++;
		else
			g_string_append_c(g_string_append(reader->unsent, line), '\n');
	}
	pthread_mutex_unlock(&lock);
}

static void remove_reader(struct reader *reader)
{
	struct daemon *daemon = reader->daemon;

	pthread_mutex_lock(&lock);
	g_queue_remove(&daemon->readers, reader);
	pthread_mutex_unlock(&lock);
	if (!daemon->readers.head)
		b4ns_context_set_connection_handler(daemon->context, NULL, NULL);
	loop_unwatch(&reader->watch);
	shutdown(reader->fd, SHUT_RDWR);
	close(reader->fd);
	g_string_free(reader->unsent, TRUE);
	g_free(reader);
}

static void tell_of_missed(struct reader *reader)
{
	g_autoptr(JsonObject) event = new_event();
	g_autofree char *line = NULL;

	json_object_set_int_member(event, "missed", (gint64)reader->missed);
	line = print(event);
	g_string_append_printf(reader->unsent, "%s\n", line);
	reader->missed = 0;
}

/* Sending nothing tells as well as sending something whether the reader has gone. */
static void write_out(void *data)
{
	struct reader *reader = data;
	ssize_t sent;
	bool has_gone;

	pthread_mutex_lock(&lock);
	sent = send(reader->fd, reader->unsent->str, reader->unsent->len, MSG_NOSIGNAL);
	has_gone = sent < 0 && errno != EAGAIN;
	g_string_erase(reader->unsent, 0, MAX(sent, 0));
	if (reader->missed && reader->unsent->len < LARGEST_BUFFER / 2)
		tell_of_missed(reader);
	loop_wait(reader->watch, reader->unsent->len ? G_IO_OUT : G_IO_HUP, 0);
	pthread_mutex_unlock(&lock);
	if (has_gone)
		remove_reader(reader);
}

void events_add_reader(struct daemon *daemon, int fd)
{
	struct reader *reader = g_new(struct reader, 1);

	*reader = (struct reader){ daemon, fd, loop_watch(fd, write_out, reader),
				   http_begin_response(200, "application/jsonl") };
	g_string_append(reader->unsent, "\r\n");
	pthread_mutex_lock(&lock);
	g_queue_push_tail(&daemon->readers, reader);
	pthread_mutex_unlock(&lock);
	b4ns_context_set_connection_handler(daemon->context, on_connection, daemon);
	if (daemon->readers.length > MOST_READERS)
		remove_reader(daemon->readers.head->data);
	write_out(reader);
}

void events_close(struct daemon *daemon)
{
	while (daemon->readers.head)
		remove_reader(daemon->readers.head->data);
}
