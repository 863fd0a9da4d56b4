/*
 * The connections to our sockets. The first byte tells a runtime's hand-over from an API request.
 *
 * crun connects at "create" and speaks at "start", however much later that is, so the clock runs
 * from the first byte, and silent connections are bounded only in number.
 *
 * A runtime waits for no answer, and its container would run on with ENOSYS if the hand-over were
 * lost. So a connection is in the store until it proves to be a request or has been dealt with, and
 * its filter and its text are there before they leave the socket. The next worker goes on from
 * there.
 */
#include "server.h"

#include <fcntl.h>
#include <linux/kcmp.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include "admit.h"
#include "api.h"
#include "common/cli.h"
#include "common/fd.h"
#include "common/passing.h"
#include "endpoint.h"
#include "events.h"
#include "fail.h"
#include "fdstore.h"
#include "loop.h"
#include "store.h"

enum {
	MOST_CONNECTIONS = 1024,
	MESSAGE_US = 10 * G_USEC_PER_SEC,
	PIECE = 16 * 1024,
	/* Descriptors: kept back for a shortage, needed for one connection, and fewer than plenty.
	 */
	SPARES = 8,
	ROOM_TO_READ = 4,
	PLENTY = 64,
	SHORTAGE_US = 30 * G_USEC_PER_SEC,
	RETRY_US = 250 * 1000,
};

struct connection {
	struct server *server;
	int fd;
	char *key; /* in the store */
	GSource *watch;
	gint64 deadline; /* 0 until the first byte */
	/* A hand-over. filter is our own copy, and file has the message. Either may be -1. */
	struct b4ns_oci_handover *handover;
	int filter, file;
	bool is_refused;
	/* Or else a request, and then its response. */
	GString *text;
	struct http_request request;
	bool answered;
	size_t sent;
};

struct server {
	struct daemon *daemon;
	GQueue connections;
	GArray *spares;
	gint64 short_since, short_seen; /* when descriptors began to lack, and last did */
};

static void take_fds(GArray *fds, guint count)
{
	int fd;

	while (fds->len < count && (fd = open("/", O_PATH | O_CLOEXEC)) >= 0)
		g_array_append_val(fds, fd);
}

static bool has_room(guint count)
{
	g_autoptr(GArray) fds = passing_new_fds();

	take_fds(fds, count);
	return fds->len == count;
}

/* Without room, the kernel would drop the filter that comes with a hand-over. */
static bool make_room(struct server *server, guint count)
{
	while (!has_room(count)) {
		if (!server->spares->len)
			return false;
		g_array_set_size(server->spares, server->spares->len - 1);
	}
	return true;
}

/* The connection comes first and goes first, so that the others are never there without it. */
static void keep(const struct connection *connection, bool is_kept)
{
	struct store *store = connection->server->daemon->store;

	store_put_at(store, FDSTORE_CONNECTION, connection->key, is_kept ? connection->fd : -1);
	store_put_at(store, FDSTORE_CONNECTION_FILTER, connection->key,
		     is_kept ? connection->filter : -1);
	store_put_at(store, FDSTORE_CONNECTION_TEXT, connection->key,
		     is_kept ? connection->file : -1);
}

static void connection_free(void *data)
{
	struct connection *connection = data;

	b4ns_oci_handover_free(connection->handover);
	loop_unwatch(&connection->watch);
	fd_close(&connection->filter);
	fd_close(&connection->file);
	close(connection->fd);
	if (connection->text)
		g_string_free(connection->text, TRUE);
	http_request_clear(&connection->request);
	g_free(connection->key);
	g_free(connection);
}

static void hang_up(struct connection *connection)
{
	struct server *server = connection->server;

	keep(connection, false);
	shutdown(connection->fd, SHUT_RDWR);
	g_queue_remove(&server->connections, connection);
	connection_free(connection);
	take_fds(server->spares, SPARES);
	loop_trim_soon();
}

static void kill_caller(void *data)
{
	struct connection *connection = data;

	if (!b4ns_oci_kill_caller(connection->filter))
		hang_up(connection);
}

/* From now on we watch the filter, if one came, since to close it would leave ENOSYS behind. */
static void refuse(struct connection *connection, const char *problem)
{
	cli_say(B4NS_LOG_ERROR, "refused the hand-over from pid %d: %s%s",
		passing_get_peer(connection->fd).pid, problem,
		connection->filter >= 0 ? "; its processes are killed" : "");
	if (connection->filter < 0) {
		hang_up(connection);
		return;
	}
	shutdown(connection->fd, SHUT_RDWR);
	g_clear_pointer(&connection->handover, b4ns_oci_handover_free);
	connection->is_refused = true;
	loop_unwatch(&connection->watch);
	connection->watch = loop_watch(connection->filter, kill_caller, connection);
}

/* A start waits for descriptors, unless they have been lacking for too long already. */
static bool may_wait(struct server *server)
{
	gint64 now = g_get_monotonic_time();

	if (!server->short_since || now > server->short_seen + SHORTAGE_US) {
		server->short_since = now;
		cli_say(B4NS_LOG_WARNING,
			"out of descriptors, so new containers wait for up to 30 seconds; "
			"raise the limit on open files");
	}
	server->short_seen = now;
	return now < server->short_since + SHORTAGE_US;
}

static void take_handover(struct connection *connection)
{
	struct server *server = connection->server;
	bool is_short = !has_room(PLENTY);
	g_autofree char *problem = NULL;
	g_autoptr(GError) error = NULL;
	struct sockaddr_un own = { 0 };

	getsockname(connection->fd, (struct sockaddr *)&own, &(socklen_t){ sizeof(own) });
	if (!is_short)
		server->short_since = 0;
	if (admit(server->daemon, connection->handover, own.sun_path, is_short, &error)) {
		hang_up(connection);
	} else if (error->code == EMFILE && may_wait(server)) {
		loop_wait(connection->watch, 0, g_get_monotonic_time() + RETRY_US);
	} else {
		problem = g_strdup_printf("container %s: %s",
					  b4ns_oci_handover_get_id(connection->handover),
					  error->message);
		refuse(connection, problem);
	}
}

static void read_handover(struct connection *connection)
{
	g_autofree char *problem = NULL;
	int result = b4ns_oci_handover_receive(connection->handover, &problem);

	if (result < 0)
		refuse(connection, problem);
	else if (result)
		take_handover(connection);
}

/* We then read on until the client closes, or one that is still sending would miss the answer. */
static void write_response(struct connection *connection)
{
	GString *text = connection->text;
	ssize_t length = send(connection->fd, text->str + connection->sent,
			      text->len - connection->sent, MSG_NOSIGNAL);

	if (length < 0 && errno != EAGAIN) {
		hang_up(connection);
		return;
	}
	connection->sent += (size_t)MAX(length, 0);
	if (connection->sent == text->len)
		shutdown(connection->fd, SHUT_WR);
	loop_wait(connection->watch, connection->sent < text->len ? G_IO_OUT : G_IO_IN,
		  connection->deadline);
}

static void respond(struct connection *connection, GString *response)
{
	g_string_free(connection->text, TRUE);
	connection->text = response;
	connection->answered = true;
	connection->deadline = g_get_monotonic_time() + MESSAGE_US;
	write_response(connection);
}

static void give_up(struct connection *connection, int status, const char *problem)
{
	if (!connection->text)
		refuse(connection, problem);
	else if (!connection->answered)
		respond(connection, http_refuse(status, problem));
	else
		hang_up(connection);
}

static void scan_request(struct connection *connection)
{
	static const char go_on[] = "HTTP/1.1 100 Continue\r\n\r\n";
	struct http_request *request = &connection->request;
	const char *text = connection->text->str, *problem;
	int status = http_scan(request, text, connection->text->len, &problem);

	/* A client that gave up on us has told its user that the request failed. */
	if (status == 200 && fd_wait_until(connection->fd, 0, 0)) {
		hang_up(connection);
	} else if (status == 200 && g_str_equal(request->method, "GET") &&
		   g_str_equal(request->path, "/v1/events")) {
		events_add_reader(connection->server->daemon, connection->fd);
		connection->fd = -1;
		hang_up(connection);
	} else if (status == 200) {
		respond(connection,
			api_serve(connection->server->daemon, request, text + request->body_start,
				  passing_get_peer(connection->fd).pid));
	} else if (status) {
		give_up(connection, status, problem);
	} else if (request->body_start && request->wants_continue) {
		request->wants_continue = false;
		send(connection->fd, go_on, strlen(go_on), MSG_NOSIGNAL);
	}
}

static void read_request(struct connection *connection)
{
	char piece[PIECE];
	ssize_t length = read(connection->fd, piece, sizeof(piece));

	if (length == 0 || (length < 0 && errno != EAGAIN)) {
		give_up(connection, 400, "the connection ended before the message did");
	} else if (length > 0 && !connection->answered) {
		g_string_append_len(connection->text, piece, length);
		scan_request(connection);
	}
}

/* Without a file it is served all the same, and is lost only if we are killed meanwhile. */
static void begin_handover(struct connection *connection)
{
	g_autofree char *problem = NULL;

	if (connection->filter >= 0 && connection->file < 0)
		connection->file = memfd_create("bypass4netns-handover", MFD_CLOEXEC);
	keep(connection, true);
	connection->deadline = g_get_monotonic_time() + MESSAGE_US;
	loop_wait(connection->watch, G_IO_IN, connection->deadline);
	if (b4ns_oci_handover_new(connection->fd, &connection->handover, &problem) < 0) {
		refuse(connection, problem);
		return;
	}
	if (connection->file >= 0)
		b4ns_oci_handover_keep(connection->handover, connection->file, connection->filter);
	read_handover(connection);
}

static void look_at_first_byte(struct connection *connection)
{
	g_autoptr(GArray) fds = passing_new_fds();
	ssize_t length;
	char first = '{';

	if (!make_room(connection->server, ROOM_TO_READ)) {
		loop_wait(connection->watch, 0, g_get_monotonic_time() + RETRY_US);
		return;
	}
	loop_wait(connection->watch, G_IO_IN, 0);
	length = connection->filter >= 0 ?
			 1 :
			 passing_receive(connection->fd, &first, 1, fds, MSG_PEEK);
	/* One that never spoke was a check for a live daemon, or a failed start. */
	if (length == 0 || length == -ECONNRESET) {
		hang_up(connection);
	} else if (!fds->len && first != '{' && !g_ascii_isspace(first)) {
		keep(connection, false);
		connection->text = g_string_new(NULL);
		connection->deadline = g_get_monotonic_time() + MESSAGE_US;
		loop_wait(connection->watch, G_IO_IN, connection->deadline);
	} else if (length != -EAGAIN) {
		if (fds->len && fd_is_filter(g_array_index(fds, int, 0)))
			connection->filter = passing_take_fd(fds);
		g_array_set_size(fds, 0);
		begin_handover(connection);
	}
}

static void serve(void *data)
{
	struct connection *connection = data;
	bool late = connection->deadline && connection->deadline <= g_get_monotonic_time();

	/* If it is we who were slow, what has arrived is still read, and then we come here again.
	 */
	if (late)
		loop_wait(connection->watch, G_IO_IN, connection->deadline);
	if (!connection->handover && !connection->text)
		look_at_first_byte(connection);
	else if (connection->handover && b4ns_oci_handover_get_notify_fd(connection->handover) >= 0)
		take_handover(connection);
	else if (late && (connection->answered || !fd_wait(connection->fd, 0)))
		give_up(connection, 408, "the message was not finished in 10 seconds");
	else if (connection->handover)
		read_handover(connection);
	else if (connection->answered && connection->sent < connection->text->len)
		write_response(connection);
	else
		read_request(connection);
}

/* Takes the key. */
static struct connection *add_connection(struct server *server, int fd, char *key)
{
	struct connection *connection = g_new(struct connection, 1);

	*connection = (struct connection){ server,	 fd,
					   key,		 loop_watch(fd, serve, connection),
					   .filter = -1, .file = -1 };
	g_queue_push_tail(&server->connections, connection);
	return connection;
}

/* Returns 0 or a negative errno. */
static int take_connection(struct server *server, int listener)
{
	struct ucred peer = { 0 };
	int fd = make_room(server, 1 + ROOM_TO_READ) ?
			 endpoint_accept(listener, SOCK_NONBLOCK, &peer) :
			 -EMFILE;
	struct stat status = { 0 };

	if (fd == -EPERM)
		cli_say(B4NS_LOG_ERROR, "refused a connection from uid %u: only uid %u is served",
			peer.uid, geteuid());
	if (fd < 0)
		return fd;
	fstat(fd, &status);
	keep(add_connection(server, fd, g_strdup_printf("%ju", (uintmax_t)status.st_ino)), true);
	if (server->connections.length > MOST_CONNECTIONS) {
		cli_say(B4NS_LOG_ERROR,
			"dropped the oldest of too many connections that are unfinished");
		hang_up(server->connections.head->data);
	}
	return 0;
}

void server_accept(struct server *server, int listener)
{
	int result = take_connection(server, listener);

	if (result == -EMFILE || result == -ENFILE || result == -ENOMEM)
		loop_rest(RETRY_US);
}

void server_drain(struct server *server, int listener)
{
	while (server->connections.length < MOST_CONNECTIONS &&
	       take_connection(server, listener) == 0)
		;
	for (GList *item = server->connections.head, *next; item; item = next) {
		struct connection *connection = item->data;

		next = item->next;
		if (connection->is_refused)
			kill_caller(connection);
		else if (!connection->text)
			serve(connection);
	}
}

bool server_has_handovers(const struct server *server)
{
	const GList *item = server->connections.head;

	while (item && ((const struct connection *)item->data)->text)
		item = item->next;
	return item != NULL;
}

static gboolean is_same_filter(void *name, void *fd, void *filter)
{
	return !g_str_has_prefix(name, FDSTORE_CONNECTION_FILTER) &&
	       syscall(SYS_kcmp, getpid(), getpid(), KCMP_FILE, GPOINTER_TO_INT(fd),
		       *(int *)filter) == 0;
}

struct server *server_new(struct daemon *daemon, GHashTable *fds)
{
	g_autoptr(GPtrArray) names = fdstore_list(fds, FDSTORE_CONNECTION);
	struct server *server = g_new(struct server, 1);

	*server = (struct server){ daemon, .spares = passing_new_fds() };
	take_fds(server->spares, SPARES);
	for (guint i = 0; i < names->len; i++) {
		const char *name = names->pdata[i], *key = name + strlen(FDSTORE_CONNECTION);
		struct connection *connection =
			add_connection(server, fdstore_take(fds, name), g_strdup(key));

		connection->filter = fdstore_take_at(fds, FDSTORE_CONNECTION_FILTER, key);
		connection->file = fdstore_take_at(fds, FDSTORE_CONNECTION_TEXT, key);
		loop_wait(connection->watch, G_IO_IN, g_get_monotonic_time());
		/* The library has it already: the last worker was killed just after it admitted it.
		 */
		if (connection->filter >= 0 &&
		    g_hash_table_find(fds, is_same_filter, &connection->filter))
			hang_up(connection);
	}
	return server;
}

void server_free(struct server *server)
{
	g_queue_clear_full(&server->connections, connection_free);
	g_array_unref(server->spares);
	g_free(server);
}
