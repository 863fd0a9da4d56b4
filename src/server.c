/*
 * The connections to our sockets. The first byte tells a runtime's hand-over from an API request.
 *
 * A hand-over ends where its JSON does, since some runtimes keep the connection open. crun connects
 * at "create" and speaks at "start", however much later that is, so the clock runs from the first
 * byte, and silent connections are bounded only in number.
 */
#include "server.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "admit.h"
#include "api.h"
#include "claim.h"
#include "common/cli.h"
#include "common/passing.h"
#include "endpoint.h"
#include "http.h"
#include "json.h"

enum {
	MAX_CONNECTIONS = 1024,
	MAX_MESSAGE = 4 * 1024 * 1024,
	MAX_FDS = 16,
	MAX_SECONDS = 10,
	PIECE = 16 * 1024,
	TICK_NS = 250 * 1000 * 1000,
};

struct connection {
	int fd;
	pid_t pid;
	char *bypass; /* the id of the claim whose listener this came to, or NULL */
	GString *text;
	GArray *fds;
	gint64 deadline; /* 0 until the first byte */
	bool is_http;
	struct json_frame frame;
	struct http_request request;
	GString *response;
	size_t sent;
};

struct server {
	struct daemon *daemon;
	int epoll, clock;
	bool resting; /* out of descriptors, so not accepting until the next tick */
	GQueue connections;
};

static int watch(struct server *server, int fd, void *tag)
{
	return epoll_ctl(server->epoll, EPOLL_CTL_ADD, fd,
			 &(struct epoll_event){ EPOLLIN, { .ptr = tag } });
}

static void tick_soon(struct server *server)
{
	struct itimerspec setting;

	if (timerfd_gettime(server->clock, &setting) == 0 && !setting.it_value.tv_nsec)
		timerfd_settime(server->clock, 0,
				&(struct itimerspec){ .it_value.tv_nsec = TICK_NS }, NULL);
}

static int watch_listeners(struct server *server)
{
	return watch(server, server->daemon->listeners, server->daemon);
}

struct server *server_new(struct daemon *daemon)
{
	struct server *server = g_new(struct server, 1);

	*server = (struct server){ daemon, epoll_create1(EPOLL_CLOEXEC),
				   timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK) };
	if (watch_listeners(server) < 0 || watch(server, server->clock, &server->clock) < 0)
		cli_die(EXIT_CANNOT_START, "cannot watch the listener: %s", g_strerror(errno));
	return server;
}

/* With a problem, says so. */
static void hang_up(struct server *server, struct connection *connection, const char *problem)
{
	if (problem && !connection->is_http)
		cli_say(B4NS_LOG_ERROR, "bad hand-over from pid %d: %s", connection->pid, problem);
	g_queue_remove(&server->connections, connection);
	epoll_ctl(server->epoll, EPOLL_CTL_DEL, connection->fd, NULL);
	close(connection->fd);
	g_string_free(connection->text, TRUE);
	g_array_unref(connection->fds);
	http_request_clear(&connection->request);
	if (connection->response)
		g_string_free(connection->response, TRUE);
	g_free(connection->bypass);
	g_free(connection);
}

void server_free(struct server *server)
{
	while (server->connections.head)
		hang_up(server, server->connections.head->data, NULL);
	close(server->clock);
	close(server->epoll);
	g_free(server);
}

int server_get_fd(const struct server *server)
{
	return server->epoll;
}

static char *find_bypass(const struct daemon *daemon, int listener)
{
	const struct claim *claim;

	for (guint i = 0; (claim = claims_get(daemon, i)); i++)
		if (claim->fd == listener)
			return g_strdup(claim->id);
	return NULL;
}

static void accept_client(struct server *server)
{
	struct connection *connection;
	struct epoll_event event;
	struct ucred peer;
	int fd;

	if (epoll_wait(server->daemon->listeners, &event, 1, 0) != 1)
		return;
	fd = endpoint_accept(event.data.fd, SOCK_NONBLOCK, &peer);
	if (fd == -EPERM)
		cli_say(B4NS_LOG_ERROR, "refused a connection from uid %u: only uid %u is served",
			peer.uid, geteuid());
	if (fd == -EMFILE || fd == -ENFILE || fd == -ENOMEM) {
		epoll_ctl(server->epoll, EPOLL_CTL_DEL, server->daemon->listeners, NULL);
		server->resting = true;
		tick_soon(server);
	}
	if (fd < 0)
		return;
	if (server->connections.length >= MAX_CONNECTIONS)
		hang_up(server, server->connections.head->data,
			"it is the oldest of too many that are unfinished");
	connection = g_new(struct connection, 1);
	*connection = (struct connection){ fd, peer.pid, find_bypass(server->daemon, event.data.fd),
					   g_string_new(NULL), passing_new_fds() };
	g_queue_push_tail(&server->connections, connection);
	if (watch(server, fd, connection) < 0)
		hang_up(server, connection, g_strerror(errno));
}

static void start_clock(struct server *server, struct connection *connection)
{
	connection->deadline = g_get_monotonic_time() + (gint64)MAX_SECONDS * G_USEC_PER_SEC;
	tick_soon(server);
}

static void wait_for(struct server *server, struct connection *connection, uint32_t events)
{
	epoll_ctl(server->epoll, EPOLL_CTL_MOD, connection->fd,
		  &(struct epoll_event){ events, { .ptr = connection } });
}

/* We then read on until the client closes, or one that is still sending would miss the answer. */
static void write_piece(struct server *server, struct connection *connection)
{
	const GString *response = connection->response;
	ssize_t length = send(connection->fd, response->str + connection->sent,
			      response->len - connection->sent, MSG_NOSIGNAL);

	if (length < 0 && errno != EAGAIN) {
		hang_up(server, connection, NULL);
		return;
	}
	connection->sent += (size_t)MAX(length, 0);
	if (connection->sent == response->len)
		shutdown(connection->fd, SHUT_WR);
	wait_for(server, connection, connection->sent < response->len ? EPOLLOUT : EPOLLIN);
}

static void respond(struct server *server, struct connection *connection, GString *response)
{
	connection->response = response;
	start_clock(server, connection);
	write_piece(server, connection);
}

static void give_up(struct server *server, struct connection *connection, int status,
		    const char *problem)
{
	if (connection->is_http && !connection->response)
		respond(server, connection, http_refuse(status, problem));
	else
		hang_up(server, connection, problem);
}

static void tick(struct server *server)
{
	gint64 now = g_get_monotonic_time();
	uint64_t ticks;

	if (read(server->clock, &ticks, sizeof(ticks)) < 0)
		return;
	if (server->resting)
		server->resting = watch_listeners(server) < 0;
	for (GList *item = server->connections.head, *next; item; item = next) {
		struct connection *connection = item->data;

		next = item->next;
		if (connection->deadline && connection->deadline < now)
			give_up(server, connection, 408,
				"the message was not finished in 10 seconds");
		else if (connection->deadline)
			tick_soon(server);
	}
	if (server->resting)
		tick_soon(server);
}

/* Returns NULL, or a new string that says what is wrong. */
static char *take_message(struct server *server, const struct connection *connection)
{
	g_autoptr(GError) error = NULL;
	g_autoptr(oci_message_t) message =
		oci_message_parse(connection->text->str, connection->frame.length, &error);
	int result;

	if (!message)
		return g_strdup(error->message);
	if (message->fd_index >= connection->fds->len)
		return g_strdup_printf("container %.64s: no seccompFd came with the message",
				       message->id);
	result = admit(server->daemon, message,
		       g_array_index(connection->fds, int, message->fd_index), connection->bypass);
	if (result == -ESRCH)
		return g_strdup_printf("container %.64s: its process %d is gone", message->id,
				       message->pid);
	if (result == 0)
		return NULL;
	return g_strdup_printf("container %.64s: %s", message->id,
			       result == -EBADF ?
				       "its seccompFd is not a seccomp notify descriptor" :
				       g_strerror(-result));
}

static void scan_handover(struct server *server, struct connection *connection)
{
	const char *problem =
		json_frame_scan(&connection->frame, connection->text->str, connection->text->len);
	g_autofree char *refusal = NULL;

	if (connection->frame.length > MAX_MESSAGE)
		problem = "the message is larger than 4 MiB";
	if (!problem && connection->frame.complete)
		problem = refusal = take_message(server, connection);
	if (problem || connection->frame.complete)
		hang_up(server, connection, problem);
}

static void scan_request(struct server *server, struct connection *connection)
{
	static const char go_on[] = "HTTP/1.1 100 Continue\r\n\r\n";
	struct http_request *request = &connection->request;
	const char *text = connection->text->str, *problem;
	int status = http_scan(request, text, connection->text->len, &problem);

	if (status == 200) {
		respond(server, connection,
			api_serve(server->daemon, request, text + request->body_start,
				  connection->pid));
	} else if (status) {
		give_up(server, connection, status, problem);
	} else if (request->body_start && request->wants_continue) {
		request->wants_continue = false;
		send(connection->fd, go_on, strlen(go_on), MSG_NOSIGNAL);
	}
}

static void read_piece(struct server *server, struct connection *connection)
{
	char piece[PIECE];
	ssize_t length = passing_receive(connection->fd, piece, sizeof(piece), connection->fds, 0);

	if (length == -EAGAIN)
		return;
	if (length == -EMFILE || connection->fds->len > MAX_FDS) {
		give_up(server, connection, 400, "it has more descriptors than we can take");
		return;
	}
	if (length <= 0) {
		/* One that never spoke was a check for a live daemon, or a failed start. */
		give_up(server, connection, 400,
			connection->deadline ? "the connection ended before the message did" :
					       NULL);
		return;
	}
	if (connection->response)
		return;
	if (!connection->deadline) {
		connection->is_http =
			!connection->fds->len && *piece != '{' && !g_ascii_isspace(*piece);
		start_clock(server, connection);
	}
	g_string_append_len(connection->text, piece, length);
	if (connection->is_http)
		scan_request(server, connection);
	else
		scan_handover(server, connection);
}

static void serve(struct server *server, struct connection *connection)
{
	if (connection->response && connection->sent < connection->response->len)
		write_piece(server, connection);
	else
		read_piece(server, connection);
}

/* One event at a time, since handling one may free the subject of the next. */
void server_dispatch(struct server *server)
{
	struct epoll_event event;

	if (epoll_wait(server->epoll, &event, 1, 0) != 1)
		return;
	if (event.data.ptr == server->daemon)
		accept_client(server);
	else if (event.data.ptr == &server->clock)
		tick(server);
	else
		serve(server, event.data.ptr);
}
