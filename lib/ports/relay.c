/*
 * Carries one connection between two sockets. Bytes only ever move by splice, from one kernel
 * object to the next, so a relay whose descriptors are stored loses none if we are killed.
 *
 * splice needs a pipe, which is empty again at once unless the receiver is slow. So a container's
 * relays share one, and the state says whose bytes are in it. A side whose bytes stay there keeps
 * that pipe for itself, and the others get a new one. Only a pipe's reading end is stored.
 */
#include "ports/relay.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>

#include "ports/clients.h"
#include "ports/dial.h"
#include "sockets/records.h"
#include "sys/fd.h"
#include "sys/kernel.h"
#include "sys/loop.h"
#include "sys/sock.h"
#include "sys/store.h"

enum { CHUNK = 65536, CHUNKS_AT_ONCE = 4, NO_PIPE_REST_US = 100 * 1000 };
enum { SOCKET, PIPE_OUT, PIPE_IN, FDS_PER_SIDE };
enum { CLIENT, SERVER };

/* A socket, and perhaps a pipe of its own for what is read from it. */
struct relay_side {
	int fds[FDS_PER_SIDE];
	uint64_t cookie;
	struct watch *watch;
	bool ended; /* nothing more will be read */
	bool done;  /* and all of it has been passed on */
	bool failed;
};

struct relay {
	struct b4ns_container *container;
	struct relay_side sides[2];
	struct clients *clients; /* which the container no longer points to while it is freed */
	struct client *client;
	bool connected;
};

/* splice gives up for any pending signal, even though it would not wait. */
static ssize_t move(int from, int to)
{
	ssize_t moved = TEMP_FAILURE_RETRY(splice(from, NULL, to, NULL, CHUNK, SPLICE_F_NONBLOCK));

	return moved < 0 ? -errno : moved;
}

static bool is_empty(int pipe_out)
{
	int pending = 0;

	return pipe_out < 0 || ioctl(pipe_out, FIONREAD, &pending) < 0 || pending == 0;
}

static void store_part(const struct relay *relay, const struct relay_side *side, int part)
{
	store_put(relay->container->context->store, side->fds[part],
		  "relay.%s.%d.%" G_GUINT64_FORMAT, relay->container->key,
		  (int)(side - relay->sides) * FDS_PER_SIDE + part, relay->sides[CLIENT].cookie);
}

static void set_pipe_user(struct b4ns_container *container, uint64_t cookie)
{
	/* The state is packed, and a kill must not find half of this written. */
	container->state->pipe_is_used = false;
	__atomic_signal_fence(__ATOMIC_SEQ_CST);
	memcpy(container->state->pipe_user, &cookie, sizeof(cookie));
	__atomic_signal_fence(__ATOMIC_SEQ_CST);
	container->state->pipe_is_used = cookie != 0;
}

static bool open_shared_pipe(struct b4ns_container *container)
{
	int *pipe = container->relays->pipe;

	container->relays->store = container->context->store;
	if (pipe[0] < 0 && pipe2(pipe, O_CLOEXEC | O_NONBLOCK) == 0)
		store_put(container->context->store, pipe[0], "pipe.%s", container->key);
	return pipe[0] >= 0;
}

/* The pipe is stored under its new name before it loses the old one. */
static void keep_shared_pipe(struct relay *relay, struct relay_side *side)
{
	struct b4ns_container *container = relay->container;
	struct record *record = records_ensure(container->records, side->fds[SOCKET], side->cookie);
	int *pipe = container->relays->pipe;

	side->fds[PIPE_IN] = fd_steal(&pipe[1]);
	side->fds[PIPE_OUT] = fcntl(pipe[0], F_DUPFD_CLOEXEC, 0);
	if (side->fds[PIPE_OUT] < 0) {
		store_drop(container->context->store, pipe[0]);
		side->fds[PIPE_OUT] = fd_steal(&pipe[0]);
	}
	store_part(relay, side, PIPE_OUT);
	if (record)
		record->flags |= RECORD_HAS_PIPE;
	store_close(container->context->store, &pipe[0]);
}

static void drop_own_pipe(struct relay *relay, struct relay_side *side)
{
	struct record *record = records_find(relay->container->records, side->cookie);

	if (record)
		record->flags &= ~(uint32_t)RECORD_HAS_PIPE;
	store_close(relay->container->context->store, &side->fds[PIPE_OUT]);
}

struct moved {
	ssize_t taken, given; /* or a negative errno */
};

static struct moved move_chunk(struct relay *relay, struct relay_side *from, struct relay_side *to)
{
	struct moved moved = { from->ended ? 0 : -EAGAIN, -EAGAIN };
	const int *shared = relay->container->relays->pipe;

	/* One that was restored has no writing end. */
	if (from->fds[PIPE_OUT] >= 0 && from->fds[PIPE_IN] < 0 && is_empty(from->fds[PIPE_OUT]))
		drop_own_pipe(relay, from);
	if (from->fds[PIPE_OUT] >= 0) {
		if (!from->ended && from->fds[PIPE_IN] >= 0)
			moved.taken = move(from->fds[SOCKET], from->fds[PIPE_IN]);
		moved.given = move(from->fds[PIPE_OUT], to->fds[SOCKET]);
	} else if (open_shared_pipe(relay->container)) {
		set_pipe_user(relay->container, from->cookie);
		moved.taken = move(from->fds[SOCKET], shared[1]);
		if (moved.taken > 0)
			moved.given = move(shared[0], to->fds[SOCKET]);
		if (moved.taken > 0 && moved.given < moved.taken)
			keep_shared_pipe(relay, from);
		set_pipe_user(relay->container, 0);
	} else {
		watch_rest(from->watch, NO_PIPE_REST_US);
	}
	return moved;
}

/* Returns whether it stopped only to let others be served. */
static bool pump(struct relay *relay, struct relay_side *from, struct relay_side *to)
{
	for (int chunks = 0; !from->done; chunks++) {
		struct moved moved = move_chunk(relay, from, to);

		from->failed |= moved.taken < 0 && moved.taken != -EAGAIN;
		from->ended |= moved.taken <= 0 && moved.taken != -EAGAIN;
		if (moved.given < 0 && moved.given != -EAGAIN) {
			to->failed = from->done = true;
		} else if (from->ended && is_empty(from->fds[PIPE_OUT])) {
			from->done = true;
			if (!from->failed)
				shutdown(to->fds[SOCKET], SHUT_WR);
		} else if (moved.taken <= 0 && moved.given <= 0) {
			break;
		} else if (chunks == CHUNKS_AT_ONCE) {
			return true;
		}
	}
	return false;
}

/* splice has no MSG_NOSIGNAL, and the embedder may not be ignoring SIGPIPE. */
static bool pump_both(struct relay *relay)
{
	struct relay_side *client = &relay->sides[CLIENT], *server = &relay->sides[SERVER];
	sigset_t pipe_signal, before;
	bool more;

	sigemptyset(&pipe_signal);
	sigaddset(&pipe_signal, SIGPIPE);
	pthread_sigmask(SIG_BLOCK, &pipe_signal, &before);
	more = pump(relay, client, server);
	more |= pump(relay, server, client);
	if (client->failed || server->failed)
		sigtimedwait(&pipe_signal, NULL, &(struct timespec){ 0 });
	if (!sigismember(&before, SIGPIPE))
		pthread_sigmask(SIG_SETMASK, &before, NULL);
	return more;
}

static void reset(struct relay *relay)
{
	sock_disconnect(relay->sides[CLIENT].fds[SOCKET]);
	sock_disconnect(relay->sides[SERVER].fds[SOCKET]);
	if (relay->client)
		clients_remove(relay->clients, g_steal_pointer(&relay->client), true);
}

static void on_ready(void *data, G_GNUC_UNUSED uint32_t events)
{
	struct relay *relay = data;
	struct relay_side *client = &relay->sides[CLIENT], *server = &relay->sides[SERVER];
	bool more, broken;

	/* A shutdown now would abort the handshake. */
	relay->connected = relay->connected || sock_get_state(server->fds[SOCKET]) != TCP_SYN_SENT;
	if (!relay->connected)
		return;
	more = pump_both(relay);
	broken = (client->failed && client->done) || (server->failed && server->done);
	if (broken)
		reset(relay);
	if (broken || (client->done && server->done)) {
		g_hash_table_remove(relay->container->relays->all, relay);
	} else if (more) {
		watch_again(client->watch);
		watch_again(server->watch);
	}
}

static struct relay *relay_new(struct b4ns_container *container)
{
	struct relay *relay = g_new0(struct relay, 1);

	relay->container = container;
	relay->clients = container->relays->clients;
	for (int i = 0; i < 2 * FDS_PER_SIDE; i++)
		relay->sides[i / FDS_PER_SIDE].fds[i % FDS_PER_SIDE] = -1;
	return relay;
}

static void relay_free(void *data)
{
	struct relay *relay = data;

	if (relay->client)
		clients_remove(relay->clients, relay->client, false);
	for (struct relay_side *side = relay->sides; side < relay->sides + 2; side++) {
		watch_free(side->watch);
		for (int i = 0; i < FDS_PER_SIDE; i++)
			if (side->fds[i] >= 0)
				store_close(relay->container->context->store, &side->fds[i]);
	}
	g_free(relay);
}

struct relays *relays_new(void)
{
	struct relays *relays = g_new(struct relays, 1);

	*relays = (struct relays){ g_hash_table_new_full(NULL, NULL, relay_free, NULL),
				   { -1, -1 },
				   .clients = clients_new() };
	return relays;
}

void relays_free(struct relays *relays)
{
	g_hash_table_unref(relays->all);
	if (relays->store)
		store_close(relays->store, &relays->pipe[0]);
	fd_clear(&relays->pipe[1]);
	clients_free(relays->clients);
	g_free(relays->datagrams.buffer);
	g_free(relays);
}

unsigned int relays_count(const struct relays *relays)
{
	return g_hash_table_size(relays->all);
}

/* Their sockets may take half of our descriptors. */
bool relays_are_full(const struct relays *relays)
{
	struct rlimit files = { 0 };

	getrlimit(RLIMIT_NOFILE, &files);
	return relays_count(relays) >= MIN(MAX_RELAYS, files.rlim_cur / 4);
}

/* Hands the relay to its container, or frees it. */
static bool run(struct relay *relay)
{
	for (struct relay_side *side = relay->sides; side < relay->sides + 2; side++) {
		if (!side->failed)
			side->watch =
				watch_new(relay->container->loop, WATCH_EVENTS, side->fds[SOCKET],
					  EPOLLIN | EPOLLOUT | EPOLLET, on_ready, relay);
		if (!side->watch) {
			reset(relay);
			relay_free(relay);
			return false;
		}
	}
	g_hash_table_add(relay->container->relays->all, relay);
	return true;
}

/* An inner listener's sockets inherit the options that the program gave its listener. */
static void make_plain(int fd)
{
	setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){ 0 }, sizeof(struct linger));
	sock_set_int(fd, SOL_SOCKET, SO_RCVLOWAT, 1);
	sock_set_int(fd, IPPROTO_TCP, TCP_CORK, 0);
}

void relay_start_named(struct b4ns_container *container, int *client, int *server,
		       const struct address *name)
{
	struct relay *relay = relay_new(container);

	make_plain(*client);
	if (name)
		relay->client = clients_add(container->relays->clients, *server, name);
	relay->sides[CLIENT].fds[SOCKET] = fd_steal(client);
	relay->sides[SERVER].fds[SOCKET] = fd_steal(server);
	for (struct relay_side *side = relay->sides; side < relay->sides + 2; side++) {
		side->cookie = sock_get_u64(side->fds[SOCKET], SO_COOKIE);
		sock_set_int(side->fds[SOCKET], SOL_SOCKET, SO_REUSEADDR, 1);
		sock_set_int(side->fds[SOCKET], IPPROTO_TCP, TCP_NODELAY, 1);
	}
	if (!run(relay))
		return;
	container->counters[B4NS_COUNTER_RELAYS]++;
	store_part(relay, &relay->sides[CLIENT], SOCKET);
	store_part(relay, &relay->sides[SERVER], SOCKET);
}

void relay_start(struct b4ns_container *container, int *client, int *server)
{
	relay_start_named(container, client, server, NULL);
}

static bool is_on_host(const struct relay *relay, int side)
{
	return sock_get_u64(relay->sides[side].fds[SOCKET], SO_NETNS_COOKIE) ==
	       relay->container->context->netns_cookie;
}

static gboolean reset_if_from_host(void *relay, G_GNUC_UNUSED void *value, G_GNUC_UNUSED void *data)
{
	bool from_host = is_on_host(relay, CLIENT);

	if (from_host)
		reset(relay);
	return from_host;
}

void relays_end_from_host(struct b4ns_container *container)
{
	g_hash_table_foreach_remove(container->relays->all, reset_if_from_host, NULL);
}

/* A store may have lost a pipe. The connection must then end, and not go on with bytes missing. */
static void resume_side(struct relay *relay, struct relay_side *side)
{
	struct b4ns_container *container = relay->container;
	const struct record *record = records_find(container->records, side->cookie);
	bool used_shared =
		container->state->pipe_is_used &&
		!memcmp(container->state->pipe_user, &side->cookie, sizeof(side->cookie));

	if (side->fds[PIPE_OUT] >= 0)
		return;
	if (used_shared && container->relays->pipe[0] >= 0)
		keep_shared_pipe(relay, side);
	else
		side->failed = used_shared || (record && (record->flags & RECORD_HAS_PIPE));
}

static void resume_relay(struct b4ns_container *container, const char *key)
{
	struct relay *relay = relay_new(container);
	struct address name;

	for (int i = 0; i < 2 * FDS_PER_SIDE; i++)
		relay->sides[i / FDS_PER_SIDE].fds[i % FDS_PER_SIDE] = store_take(
			container->context->store, "relay.%s.%d.%s", container->key, i, key);
	for (struct relay_side *side = relay->sides; side < relay->sides + 2; side++) {
		side->cookie = sock_get_u64(side->fds[SOCKET], SO_COOKIE);
		resume_side(relay, side);
	}
	if (is_on_host(relay, CLIENT) && !is_on_host(relay, SERVER) &&
	    sock_get_peer(relay->sides[CLIENT].fds[SOCKET], &name)) {
		name.ip = publish_name_client(container, &name.ip);
		relay->client = clients_add(container->relays->clients,
					    relay->sides[SERVER].fds[SOCKET], &name);
	}
	run(relay);
}

void relays_resume(struct b4ns_container *container)
{
	struct store *store = container->context->store;
	g_autoptr(GPtrArray) keys = store_list(store, "relay.%s.0.", container->key);

	container->relays->pipe[0] = store_take(store, "pipe.%s", container->key);
	for (guint i = 0; i < keys->len; i++)
		resume_relay(container, keys->pdata[i]);
	set_pipe_user(container, 0);
	store_close(store, &container->relays->pipe[0]);
}
