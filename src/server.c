/*
 * The connections to our sockets. The first byte tells a runtime's hand-over from an API request.
 *
 * crun connects at "create" and speaks at "start", however much later that is, so the clock runs
 * from the first byte, and silent connections are bounded only in number.
 */
#include "server.h"

#include <fcntl.h>
#include <unistd.h>

#include "admit.h"
#include "api.h"
#include "common/cli.h"
#include "common/fd.h"
#include "common/passing.h"
#include "endpoint.h"
#include "fail.h"
#include "filter.h"
#include "loop.h"

enum {
	MOST_CONNECTIONS = 1024,
	MESSAGE_US = 10 * G_USEC_PER_SEC,
	PIECE = 16 * 1024,
	/* Descriptors: kept back for a shortage, needed for one connection, and fewer than plenty.
	 */
	SPARES = 8,
	ROOM_TO_READ = 3,
	PLENTY = 64,
	SHORTAGE_US = 30 * G_USEC_PER_SEC,
	RETRY_US = 250 * 1000,
};

struct connection {
	struct server *server;
	int fd;
	pid_t pid;
	char *nerdctl_id;
	GSource *watch;
	gint64 deadline; /* 0 until the first byte */
	/* A hand-over. filter is our own copy, for when the message cannot be read. */
	struct b4ns_oci_handover *handover;
	int filter;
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
	bool finishing;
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

struct server *server_new(struct daemon *daemon)
{
	struct server *server = g_new(struct server, 1);

	*server = (struct server){ daemon, .spares = passing_new_fds() };
	take_fds(server->spares, SPARES);
	return server;
}

/* If a hand-over has a problem, says so and ends the container, which would be left with ENOSYS. */
static void hang_up(struct connection *connection, const char *problem)
{
	struct server *server = connection->server;
	struct b4ns_oci_handover *handover = connection->handover;
	bool kills = problem && connection->filter >= 0;

	if (problem && !connection->text)
		cli_say(B4NS_LOG_ERROR, "refused the hand-over from pid %d: %s%s", connection->pid,
			problem, kills ? "; its processes are killed" : "");
	if (kills)
		filter_refuse(connection->filter, b4ns_oci_handover_get_pid(handover));
	else
		fd_close(&connection->filter);
	b4ns_oci_handover_free(handover);
	g_queue_remove(&server->connections, connection);
	loop_unwatch(&connection->watch);
	close(connection->fd);
	if (connection->text)
		g_string_free(connection->text, TRUE);
	http_request_clear(&connection->request);
	g_free(connection->nerdctl_id);
	g_free(connection);
	take_fds(server->spares, SPARES);
	loop_trim_soon();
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
	return !server->finishing && now < server->short_since + SHORTAGE_US;
}

static void take_handover(struct connection *connection)
{
	struct server *server = connection->server;
	bool is_short = !has_room(PLENTY);
	g_autofree char *problem = NULL;
	g_autoptr(GError) error = NULL;

	if (!is_short)
		server->short_since = 0;
	if (admit(server->daemon, connection->handover, connection->nerdctl_id, is_short, &error)) {
		hang_up(connection, NULL);
	} else if (error->code == EMFILE && may_wait(server)) {
		loop_wait(connection->watch, 0, g_get_monotonic_time() + RETRY_US);
	} else {
		problem = g_strdup_printf("container %s: %s",
					  b4ns_oci_handover_get_id(connection->handover),
					  error->message);
		hang_up(connection, problem);
	}
}

static void read_handover(struct connection *connection)
{
	g_autofree char *problem = NULL;
	int result = b4ns_oci_handover_receive(connection->handover, &problem);

	if (result < 0)
		hang_up(connection, problem);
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
		hang_up(connection, NULL);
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
	if (connection->text && !connection->answered)
		respond(connection, http_refuse(status, problem));
	else
		hang_up(connection, problem);
}

static void scan_request(struct connection *connection)
{
	static const char go_on[] = "HTTP/1.1 100 Continue\r\n\r\n";
	struct http_request *request = &connection->request;
	const char *text = connection->text->str, *problem;
	int status = http_scan(request, text, connection->text->len, &problem);

	/* A client that gave up on us has told its user that the request failed. */
	if (status == 200 && fd_wait_until(connection->fd, 0, 0)) {
		hang_up(connection, NULL);
	} else if (status == 200) {
		respond(connection, api_serve(connection->server->daemon, request,
					      text + request->body_start, connection->pid));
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

static void look_at_first_byte(struct connection *connection)
{
	g_autoptr(GArray) fds = passing_new_fds();
	ssize_t length;
	char first = '{';

	if (!make_room(connection->server, ROOM_TO_READ)) {
		loop_wait(connection->watch, 0, g_get_monotonic_time() + RETRY_US);
		return;
	}
	length = passing_receive(connection->fd, &first, 1, fds, MSG_PEEK);
	/* One that never spoke was a check for a live daemon, or a failed start. */
	if (length == 0 || length == -ECONNRESET) {
		hang_up(connection, NULL);
		return;
	}
	if (length != -EAGAIN)
		connection->deadline = g_get_monotonic_time() + MESSAGE_US;
	loop_wait(connection->watch, G_IO_IN, connection->deadline);
	if (length == -EAGAIN)
		return;
	if (!fds->len && first != '{' && !g_ascii_isspace(first))
		connection->text = g_string_new(NULL);
	else if (b4ns_oci_handover_new(connection->fd, &connection->handover, NULL) < 0)
		hang_up(connection, "it is not known who sent it");
	else if (fds->len && filter_is_notify_fd(g_array_index(fds, int, 0)))
		connection->filter = passing_take_fd(fds);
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

/* Returns 0 or a negative errno. */
static int take_connection(struct server *server, int listener, const char *nerdctl_id)
{
	struct connection *connection;
	struct ucred peer;
	int fd = make_room(server, 1 + ROOM_TO_READ) ?
			 endpoint_accept(listener, SOCK_NONBLOCK, &peer) :
			 -EMFILE;

	if (fd == -EPERM)
		cli_say(B4NS_LOG_ERROR, "refused a connection from uid %u: only uid %u is served",
			peer.uid, geteuid());
	if (fd < 0)
		return fd;
	if (server->connections.length >= MOST_CONNECTIONS)
		hang_up(server->connections.head->data,
			"it is the oldest of too many that are unfinished");
	connection = g_new(struct connection, 1);
	*connection = (struct connection){
		server,	     fd, peer.pid, g_strdup(nerdctl_id), loop_watch(fd, serve, connection),
		.filter = -1
	};
	g_queue_push_tail(&server->connections, connection);
	return 0;
}

void server_accept(struct server *server, int listener, const char *nerdctl_id)
{
	int result = take_connection(server, listener, nerdctl_id);

	if (result == -EMFILE || result == -ENFILE || result == -ENOMEM)
		loop_rest(RETRY_US);
}

/* After the shutdown, a runtime that has yet to send fails, and with it that start. */
void server_finish(struct server *server, int listener)
{
	struct connection *first;

	server->finishing = true;
	do {
		while ((first = g_queue_peek_head(&server->connections))) {
			shutdown(first->fd, SHUT_RD);
			if (first->text || (!first->deadline && !make_room(server, ROOM_TO_READ)))
				hang_up(first, NULL);
			else
				serve(first);
		}
	} while (listener >= 0 && take_connection(server, listener, NULL) == 0);
	g_array_unref(server->spares);
	g_free(server);
}
