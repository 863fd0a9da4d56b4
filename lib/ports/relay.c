/*
 * Carries one connection between two sockets. Bytes only ever move by splice, from one kernel
 * object to the next, so a relay whose descriptors are stored loses none if we are killed.
 */
#include "ports/relay.h"

#include <poll.h>
#include <signal.h>

#include "sys/fd.h"
#include "sys/kernel.h"
#include "sys/loop.h"
#include "sys/sock.h"
#include "sys/store.h"

enum { CHUNK = 65536, CHUNKS_AT_ONCE = 4 };
enum { SOCKET, PIPE_OUT, PIPE_IN, FDS_PER_SIDE };

/* A socket, and the pipe for what is read from it. */
struct side_of_relay {
	int fds[FDS_PER_SIDE];
	struct watch *watch;
	bool ended; /* nothing more will be read */
	bool done;  /* and all of it has been passed on */
	bool failed;
};

struct relay {
	struct b4ns_container *container;
	struct side_of_relay sides[2];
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

	return ioctl(pipe_out, FIONREAD, &pending) < 0 || pending == 0;
}

/* Returns whether it stopped only to let others be served. */
static bool pump(struct side_of_relay *from, struct side_of_relay *to)
{
	for (int chunks = 0; !from->done; chunks++) {
		ssize_t taken = from->ended ? 0 : move(from->fds[SOCKET], from->fds[PIPE_IN]);
		ssize_t given = move(from->fds[PIPE_OUT], to->fds[SOCKET]);

		from->failed |= taken < 0 && taken != -EAGAIN;
		from->ended |= taken <= 0 && taken != -EAGAIN;
		if (given < 0 && given != -EAGAIN) {
			to->failed = from->done = true;
		} else if (from->ended && is_empty(from->fds[PIPE_OUT])) {
			from->done = true;
			if (!from->failed)
				shutdown(to->fds[SOCKET], SHUT_WR);
		} else if (taken <= 0 && given <= 0) {
			break;
		} else if (chunks == CHUNKS_AT_ONCE) {
			return true;
		}
	}
	return false;
}

/* splice has no MSG_NOSIGNAL, and the embedder may not be ignoring SIGPIPE. */
static bool pump_both(struct side_of_relay *client, struct side_of_relay *server)
{
	sigset_t pipe_signal, before;
	bool more;

	sigemptyset(&pipe_signal);
	sigaddset(&pipe_signal, SIGPIPE);
	pthread_sigmask(SIG_BLOCK, &pipe_signal, &before);
	more = pump(client, server);
	more |= pump(server, client);
	if (client->failed || server->failed)
		sigtimedwait(&pipe_signal, NULL, &(struct timespec){ 0 });
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return more;
}

static void on_ready(void *data, G_GNUC_UNUSED uint32_t events)
{
	struct relay *relay = data;
	struct side_of_relay *client = &relay->sides[0], *server = &relay->sides[1];
	bool more, broken;

	/* A shutdown now would abort the handshake. */
	if (sock_get_state(server->fds[SOCKET]) == TCP_SYN_SENT)
		return;
	more = pump_both(client, server);
	broken = (client->failed && client->done) || (server->failed && server->done);
	if (broken) {
		sock_disconnect(client->fds[SOCKET]);
		sock_disconnect(server->fds[SOCKET]);
	}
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
	for (int i = 0; i < 2 * FDS_PER_SIDE; i++)
		relay->sides[i / FDS_PER_SIDE].fds[i % FDS_PER_SIDE] = -1;
	return relay;
}

static void relay_free(void *data)
{
	struct relay *relay = data;

	for (struct side_of_relay *side = relay->sides; side < relay->sides + 2; side++) {
		watch_free(side->watch);
		for (int i = 0; i < FDS_PER_SIDE; i++)
			store_close(relay->container->context->store, &side->fds[i]);
	}
	g_free(relay);
}

struct relays *relays_new(void)
{
	struct relays *relays = g_new0(struct relays, 1);

	relays->all = g_hash_table_new_full(NULL, NULL, relay_free, NULL);
	return relays;
}

void relays_free(struct relays *relays)
{
	g_hash_table_unref(relays->all);
	g_free(relays->datagrams.buffer);
	g_free(relays);
}

unsigned int relays_count(const struct relays *relays)
{
	return g_hash_table_size(relays->all);
}

/* Hands the relay to its container, or frees it. */
static int run(struct relay *relay)
{
	for (struct side_of_relay *side = relay->sides; side < relay->sides + 2; side++) {
		if (side->fds[PIPE_OUT] >= 0 && side->fds[PIPE_IN] >= 0)
			side->watch =
				watch_new(relay->container->loop, WATCH_EVENTS, side->fds[SOCKET],
					  EPOLLIN | EPOLLOUT | EPOLLET, on_ready, relay);
		if (!side->watch) {
			sock_disconnect(relay->sides[0].fds[SOCKET]);
			relay_free(relay);
			return -ENOBUFS;
		}
	}
	g_hash_table_add(relay->container->relays->all, relay);
	return 0;
}

/* A inner's sockets inherit the options that the program gave its listener. */
static void make_plain(int fd)
{
	setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){ 0 }, sizeof(struct linger));
	sock_set_int(fd, SOL_SOCKET, SO_RCVLOWAT, 1);
	sock_set_int(fd, SOL_SOCKET, SO_REUSEADDR, 1);
	sock_set_int(fd, IPPROTO_TCP, TCP_CORK, 0);
	sock_set_int(fd, IPPROTO_TCP, TCP_NODELAY, 1);
}

void relay_start(struct b4ns_container *container, int *client, int *server)
{
	struct relay *relay = relay_new(container);
	guint64 name = sock_get_u64(*client, SO_COOKIE);

	relay->sides[0].fds[SOCKET] = fd_steal(client);
	relay->sides[1].fds[SOCKET] = fd_steal(server);
	for (struct side_of_relay *side = relay->sides; side < relay->sides + 2; side++) {
		make_plain(side->fds[SOCKET]);
		if (pipe2(&side->fds[PIPE_OUT], O_CLOEXEC | O_NONBLOCK) < 0)
			break;
	}
	if (run(relay) < 0)
		return;
	container->counters[B4NS_COUNTER_RELAYS]++;
	for (int i = 0; i < 2 * FDS_PER_SIDE; i++)
		store_put(container->context->store,
			  relay->sides[i / FDS_PER_SIDE].fds[i % FDS_PER_SIDE],
			  "relay.%s.%d.%" G_GUINT64_FORMAT, container->key, i, name);
}

void relays_resume(struct b4ns_container *container)
{
	struct store *store = container->context->store;
	g_autoptr(GPtrArray) names = store_list(store, "relay.%s.0.", container->key);

	for (guint k = 0; k < names->len; k++) {
		struct relay *relay = relay_new(container);

		for (int i = 0; i < 2 * FDS_PER_SIDE; i++)
			relay->sides[i / FDS_PER_SIDE].fds[i % FDS_PER_SIDE] =
				store_take(store, "relay.%s.%d.%s", container->key, i,
					   (char *)names->pdata[k]);
		run(relay);
	}
}
