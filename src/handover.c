/*
 * The runtimes' connections. A message ends where its JSON does, since some runtimes keep the
 * connection open. crun connects at "create" and speaks at "start", however much later that is, so
 * the clock runs from the first byte, and silent connections are bounded only in number.
 */
#include "handover.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "admit.h"
#include "common/cli.h"
#include "common/json.h"
#include "common/passing.h"
#include "daemon.h"
#include "endpoint.h"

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
	GString *text;
	GArray *fds;
	struct json_frame frame;
	gint64 deadline; /* 0 until the first byte */
};

struct handovers {
	struct b4ns_context *context;
	struct b4ns_config *base;
	int epoll, listener, clock;
	bool resting; /* out of descriptors, so not accepting until the next tick */
	GQueue connections;
};

static int watch(struct handovers *handovers, int fd, void *tag)
{
	return epoll_ctl(handovers->epoll, EPOLL_CTL_ADD, fd,
			 &(struct epoll_event){ EPOLLIN, { .ptr = tag } });
}

static void tick_soon(struct handovers *handovers)
{
	struct itimerspec setting;

	if (timerfd_gettime(handovers->clock, &setting) == 0 && !setting.it_value.tv_nsec)
		timerfd_settime(handovers->clock, 0,
				&(struct itimerspec){ .it_value.tv_nsec = TICK_NS }, NULL);
}

struct handovers *handovers_new(int listener, struct b4ns_context *context,
				struct b4ns_config *base)
{
	struct handovers *handovers = g_new(struct handovers, 1);

	*handovers =
		(struct handovers){ context, base, epoll_create1(EPOLL_CLOEXEC), listener,
				    timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK) };
	if (watch(handovers, listener, &handovers->listener) < 0 ||
	    watch(handovers, handovers->clock, &handovers->clock) < 0)
		cli_die(EXIT_CANNOT_START, "cannot watch the listener: %s", g_strerror(errno));
	return handovers;
}

/* With a problem, says so. */
static void hang_up(struct handovers *handovers, struct connection *connection, const char *problem)
{
	if (problem)
		cli_say(B4NS_LOG_ERROR, "bad hand-over from pid %d: %s", connection->pid, problem);
	g_queue_remove(&handovers->connections, connection);
	epoll_ctl(handovers->epoll, EPOLL_CTL_DEL, connection->fd, NULL);
	close(connection->fd);
	g_string_free(connection->text, TRUE);
	g_array_unref(connection->fds);
	g_free(connection);
}

void handovers_free(struct handovers *handovers)
{
	while (handovers->connections.head)
		hang_up(handovers, handovers->connections.head->data, NULL);
	close(handovers->clock);
	close(handovers->epoll);
	g_free(handovers);
}

int handovers_get_fd(const struct handovers *handovers)
{
	return handovers->epoll;
}

static void accept_runtime(struct handovers *handovers)
{
	struct ucred peer;
	int fd = endpoint_accept(handovers->listener, SOCK_NONBLOCK, &peer);
	struct connection *connection;

	if (fd == -EPERM)
		cli_say(B4NS_LOG_ERROR, "refused a hand-over from uid %u: only uid %u is served",
			peer.uid, geteuid());
	if (fd == -EMFILE || fd == -ENFILE || fd == -ENOMEM) {
		epoll_ctl(handovers->epoll, EPOLL_CTL_DEL, handovers->listener, NULL);
		handovers->resting = true;
		tick_soon(handovers);
	}
	if (fd < 0)
		return;
	if (handovers->connections.length >= MAX_CONNECTIONS)
		hang_up(handovers, handovers->connections.head->data,
			"it is the oldest of too many that are unfinished");
	connection = g_new(struct connection, 1);
	*connection = (struct connection){ fd, peer.pid, g_string_new(NULL), passing_new_fds() };
	g_queue_push_tail(&handovers->connections, connection);
	if (watch(handovers, fd, connection) < 0)
		hang_up(handovers, connection, g_strerror(errno));
}

static void tick(struct handovers *handovers)
{
	gint64 now = g_get_monotonic_time();
	uint64_t ticks;

	if (read(handovers->clock, &ticks, sizeof(ticks)) < 0)
		return;
	if (handovers->resting)
		handovers->resting =
			watch(handovers, handovers->listener, &handovers->listener) < 0;
	for (GList *item = handovers->connections.head, *next; item; item = next) {
		struct connection *connection = item->data;

		next = item->next;
		if (connection->deadline && connection->deadline < now)
			hang_up(handovers, connection,
				"the message was not finished in 10 seconds");
		else if (connection->deadline)
			tick_soon(handovers);
	}
	if (handovers->resting)
		tick_soon(handovers);
}

/* Returns NULL, or a new string that says what is wrong. */
static char *take_message(struct handovers *handovers, const struct connection *connection)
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
	result = admit(handovers->context, handovers->base, message,
		       g_array_index(connection->fds, int, message->fd_index));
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

static void read_piece(struct handovers *handovers, struct connection *connection)
{
	char piece[PIECE];
	ssize_t length = passing_receive(connection->fd, piece, sizeof(piece), connection->fds, 0);
	g_autofree char *refusal = NULL;
	const char *problem;

	if (length == -EAGAIN)
		return;
	if (length <= 0) {
		problem = length == -EMFILE ? "it has more descriptors than we can take" :
					      "the connection ended before the message did";
		/* One that never spoke was a check for a live daemon, or a failed start. */
		hang_up(handovers, connection,
			connection->deadline || length == -EMFILE ? problem : NULL);
		return;
	}
	g_string_append_len(connection->text, piece, length);
	problem = json_frame_scan(&connection->frame, connection->text->str, connection->text->len);
	if (connection->frame.length > MAX_MESSAGE)
		problem = "the message is larger than 4 MiB";
	if (connection->fds->len > MAX_FDS)
		problem = "it has more descriptors than we can take";
	if (!problem && connection->frame.complete)
		problem = refusal = take_message(handovers, connection);
	if (problem || connection->frame.complete) {
		hang_up(handovers, connection, problem);
	} else if (!connection->deadline) {
		connection->deadline =
			g_get_monotonic_time() + (gint64)MAX_SECONDS * G_USEC_PER_SEC;
		tick_soon(handovers);
	}
}

/* One event at a time, since handling one may free the subject of the next. */
void handovers_dispatch(struct handovers *handovers)
{
	struct epoll_event event;

	if (epoll_wait(handovers->epoll, &event, 1, 0) != 1)
		return;
	if (event.data.ptr == &handovers->listener)
		accept_runtime(handovers);
	else if (event.data.ptr == &handovers->clock)
		tick(handovers);
	else
		read_piece(handovers, event.data.ptr);
}
