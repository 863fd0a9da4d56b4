/*
 * Carries one connection between two sockets, and loses no byte if we are killed.
 *
 * Bytes stay in the socket that they came to until the other socket has taken them: we peek, send,
 * and only then discard. So a slow receiver costs us no memory. sendmmsg and recvmmsg write their
 * counts into the container's state before they return, so the next supervisor can tell how far we
 * had got.
 *
 * Storing a descriptor makes other containers wait, and most relays are short. So a relay is stored
 * once it has lasted a while, and until then sys/rescue.c saves its sockets.
 */
#include "ports/relay.h"

#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "model/event.h"
#include "ports/clients.h"
#include "ports/outside.h"
#include "ports/table.h"
#include "sockets/records.h"
#include "sys/fd.h"
#include "sys/kernel.h"
#include "sys/loop.h"
#include "sys/rescue.h"
#include "sys/sock.h"
#include "sys/store.h"

enum { CHUNK = 128 * 1024, CHUNKS_AT_ONCE = 4, STORE_AFTER_US = 100 * 1000, FEW_FDS = 16 };
/* In a stored name, a side's number is multiplied by this. Version 2 had its pipe after it. */
enum { CLIENT, SERVER, NAME_STEP = 3 };

struct relay_side {
	uint64_t cookie; /* first, as the key */
	int fd;
	struct watch *watch;
	GByteArray *piped; /* what version 2 had read from it and not sent */
	bool done;	   /* all that it will ever give has been passed on */
	bool failed;
};

struct relay {
	struct relay_side sides[2];
	struct b4ns_container *container;
	struct client *client;
	struct timer *unstored;
	bool connected;
	bool is_inbound; /* its client is on the host */
};

/* These are the system calls themselves, since musl's functions would count for the kernel. */
static int transfer(long call, int fd, struct mmsghdr *message, struct iovec *data, int flags)
{
	message->msg_hdr = (struct msghdr){ .msg_iov = data, .msg_iovlen = 1 };
	return syscall(call, fd, message, 1, flags | MSG_DONTWAIT, NULL) < 0 ?
		       -errno :
		       (int)message->msg_len;
}

static void begin_journal(struct relay_journal *journal, uint64_t cookie)
{
	__atomic_store_n(&journal->cookie, 0, __ATOMIC_SEQ_CST);
	journal->sent.msg_len = journal->discarded.msg_len = 0;
	__atomic_store_n(&journal->cookie, cookie, __ATOMIC_SEQ_CST);
}

static char *get_buffer(struct relays *relays)
{
	if (!relays->buffer)
		relays->buffer = g_malloc(CHUNK);
	return relays->buffer;
}

static void discard_sent(struct b4ns_container *container, struct relay_side *from)
{
	struct relay_journal *journal = &container->state->journal;
	struct iovec data = { get_buffer(container->relays), journal->sent.msg_len };

	if (data.iov_len && !journal->discarded.msg_len)
		transfer(SYS_recvmmsg, from->fd, &journal->discarded, &data, MSG_TRUNC);
	if (journal->discarded.msg_len != data.iov_len)
		from->failed = from->done = true;
}

static void note_pipe(struct b4ns_container *container, const struct relay_side *side)
{
	struct record *record = records_ensure(container->records, side->fd, side->cookie);

	if (record)
		record->flags = (record->flags & ~(uint32_t)RECORD_HAS_PIPE) |
				(side->piped ? RECORD_HAS_PIPE : 0);
}

static int send_piped(struct relay *relay, struct relay_side *from, const struct relay_side *to)
{
	int sent = or_errno(
		send(to->fd, from->piped->data, from->piped->len, MSG_DONTWAIT | MSG_NOSIGNAL));

	if (sent > 0 && !g_byte_array_remove_range(from->piped, 0, (guint)sent)->len) {
		g_clear_pointer(&from->piped, g_byte_array_unref);
		note_pipe(relay->container, from);
	}
	return sent;
}

/* Returns how many bytes were sent, or the error of sending; -EAGAIN as well if there were none. */
static int send_chunk(struct relay *relay, struct relay_side *from, const struct relay_side *to)
{
	struct b4ns_container *container = relay->container;
	struct relay_journal *journal = &container->state->journal;
	struct iovec data = { get_buffer(container->relays), CHUNK };
	int peeked = or_errno(recv(from->fd, data.iov_base, CHUNK, MSG_PEEK | MSG_DONTWAIT)), sent;
	bool urgent;

	if (peeked <= 0) {
		from->failed |= peeked < 0 && peeked != -EAGAIN;
		from->done = peeked != -EAGAIN;
		if (from->done && !from->failed)
			shutdown(to->fd, SHUT_WR);
		return -EAGAIN;
	}
	/* A read stops in front of an urgent byte, so that is always the first. */
	urgent = sockatmark(from->fd) == 1;
	data.iov_len = urgent ? 1 : (size_t)peeked;
	begin_journal(journal, from->cookie);
	sent = transfer(SYS_sendmmsg, to->fd, &journal->sent, &data,
			MSG_NOSIGNAL | (urgent ? MSG_OOB : 0));
	discard_sent(container, from);
	return sent;
}

/* Returns whether it stopped only to let others be served. */
static bool pump(struct relay *relay, struct relay_side *from, struct relay_side *to)
{
	for (int chunks = 0; chunks < CHUNKS_AT_ONCE; chunks++) {
		int sent = from->done  ? -EAGAIN :
			   from->piped ? send_piped(relay, from, to) :
					 send_chunk(relay, from, to);

		if (sent < 0 && sent != -EAGAIN)
			to->failed = from->done = true;
		if (sent < 0)
			return false;
		relay->container->counters[(from == relay->sides) == relay->is_inbound ?
						   B4NS_COUNTER_RELAY_RECEIVED :
						   B4NS_COUNTER_RELAY_SENT] += (uint64_t)sent;
	}
	return true;
}

static void reset(struct relay *relay)
{
	sock_disconnect(relay->sides[CLIENT].fd);
	sock_disconnect(relay->sides[SERVER].fd);
	if (relay->client)
		clients_remove(relay->container->relays->clients, g_steal_pointer(&relay->client),
			       true);
}

static void on_ready(void *data, G_GNUC_UNUSED uint32_t events)
{
	struct relay *relay = data;
	struct relay_side *client = &relay->sides[CLIENT], *server = &relay->sides[SERVER];
	bool more, broken;

	/* A shutdown now would abort the handshake. */
	relay->connected = relay->connected || sock_get_state(server->fd) != TCP_SYN_SENT;
	if (!relay->connected)
		return;
	more = pump(relay, client, server);
	more |= pump(relay, server, client);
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

static struct relay *relay_new(struct b4ns_container *container, int client, int server)
{
	struct relay *relay = g_new(struct relay, 1);

	*relay = (struct relay){ { { sock_get_u64(client, SO_COOKIE), client },
				   { sock_get_u64(server, SO_COOKIE), server } },
				 container };
	relays_count_fds(container->relays, 2);
	return relay;
}

static void relay_free(void *data)
{
	struct relay *relay = data;
	struct b4ns_container *container = relay->container;

	if (relay->client)
		clients_remove(container->relays->clients, relay->client, false);
	for (struct relay_side *side = relay->sides; side < relay->sides + 2; side++) {
		watch_free(side->watch);
		g_clear_pointer(&side->piped, g_byte_array_unref);
		if (!relay->unstored)
			store_drop(container->context->store, side->fd);
		fd_clear(&side->fd);
	}
	timer_cancel(&relay->unstored);
	relays_count_fds(container->relays, -2);
	g_free(relay);
}

struct relays *relays_new(struct b4ns_container *container)
{
	struct relays *relays = g_new(struct relays, 1);

	*relays = (struct relays){
		container, g_hash_table_new_full(g_int64_hash, g_int64_equal, relay_free, NULL),
		.clients = clients_new()
	};
	return relays;
}

void relays_free(struct relays *relays)
{
	g_hash_table_unref(relays->all);
	clients_free(relays->clients);
	g_free(relays->buffer);
	g_free(relays->datagrams.buffer);
	g_free(relays);
}

unsigned int relays_count(const struct relays *relays)
{
	return g_hash_table_size(relays->all);
}

void relays_count_fds(struct relays *relays, int change)
{
	relays->fds += change;
	relays->container->context->client_fds += change;
}

/* All containers' clients share three quarters of our descriptors. Each leaves as many as it has.
 */
bool relays_are_full(const struct relays *relays)
{
	struct rlimit files = { 0 };

	if (relays->fds < FEW_FDS)
		return false;
	getrlimit(RLIMIT_NOFILE, &files);
	return relays_count(relays) >= MAX_RELAYS ||
	       (rlim_t)relays->fds + (rlim_t)relays->container->context->client_fds >=
		       files.rlim_cur / 4 * 3;
}

static void put_into_store(void *data)
{
	const struct relay *relay = data;

	for (int i = CLIENT; i <= SERVER; i++)
		store_put(relay->container->context->store, relay->sides[i].fd,
			  "relay.%s.%d.%" G_GUINT64_FORMAT, relay->container->key, i * NAME_STEP,
			  relay->sides[CLIENT].cookie);
	for (int i = CLIENT; i <= SERVER; i++)
		fcntl(relay->sides[i].fd, F_SETFD, FD_CLOEXEC);
}

/* Until the record names its partner, a client that is saved is taken for a new one. */
static void keep_safe(struct relay *relay)
{
	struct b4ns_container *container = relay->container;
	const struct relay_side *client = &relay->sides[CLIENT], *server = &relay->sides[SERVER];
	struct record *record = records_ensure(container->records, client->fd, client->cookie);

	if (!record || !rescue_cover(container->context->rescue, server->fd)) {
		fcntl(client->fd, F_SETFD, FD_CLOEXEC);
		put_into_store(relay);
		return;
	}
	record->partner = server->cookie;
	__atomic_or_fetch(&record->flags, RECORD_RELAY, __ATOMIC_SEQ_CST);
	rescue_cover(container->context->rescue, client->fd);
	timer_start(container->loop, &relay->unstored, g_get_monotonic_time() + STORE_AFTER_US,
		    put_into_store, relay);
}

/* An inner listener's sockets inherit the options that the program gave its listener. */
static void make_plain(int fd)
{
	setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){ 0 }, sizeof(struct linger));
	sock_set_int(fd, SOL_SOCKET, SO_RCVLOWAT, 1);
	sock_set_int(fd, SOL_SOCKET, SO_PEEK_OFF, -1);
	sock_set_int(fd, IPPROTO_TCP, TCP_CORK, 0);
}

static bool is_on_host(const struct relay *relay, int side)
{
	return sock_get_u64(relay->sides[side].fd, SO_NETNS_COOKIE) ==
	       relay->container->context->netns_cookie;
}

/* Hands the relay to its container, or frees it. */
static bool run(struct relay *relay, const struct address *name)
{
	struct b4ns_container *container = relay->container;

	relay->is_inbound = is_on_host(relay, CLIENT);
	if (name)
		relay->client =
			clients_add(container->relays->clients, relay->sides[SERVER].fd, name);
	for (struct relay_side *side = relay->sides; side < relay->sides + 2; side++) {
		sock_set_int(side->fd, SOL_SOCKET, SO_REUSEADDR, 1);
		sock_set_int(side->fd, SOL_SOCKET, SO_OOBINLINE, 1);
		sock_set_int(side->fd, IPPROTO_TCP, TCP_NODELAY, 1);
		if (!side->failed)
			side->watch = watch_new(container->loop, WATCH_EVENTS, side->fd,
						EPOLLIN | EPOLLOUT | EPOLLET, on_ready, relay);
		if (!side->watch) {
			reset(relay);
			relay_free(relay);
			return false;
		}
	}
	g_hash_table_add(container->relays->all, relay);
	return true;
}

void relay_start_named(struct b4ns_container *container, int *client, int *server,
		       const struct address *name)
{
	struct relay *relay = relay_new(container, fd_steal(client), fd_steal(server));

	struct b4ns_connection connection = { B4NS_OUTCOME_RELAYED, .protocol = IPPROTO_TCP };
	const struct listener *listener;

	make_plain(relay->sides[CLIENT].fd);
	keep_safe(relay);
	if (!run(relay, name))
		return;
	connection.is_inbound = relay->is_inbound;
	if (name && container->context->connection_handler &&
	    sock_get_peer(relay->sides[SERVER].fd, &connection.local)) {
		listener = listeners_find_taking(container, &connection.local, false);
		connection.peer = *name;
		if (listener && listener->reason)
			connection.cause = b4ns_reason_describe(listener->reason);
	}
	event_connection(container, &connection);
}

void relay_start(struct b4ns_container *container, int *client, int *server)
{
	relay_start_named(container, client, server, NULL);
}

static bool find_name(const struct relay *relay, struct address *name)
{
	const struct relay_side *client = &relay->sides[CLIENT];
	const struct record *record = records_find(relay->container->records, client->cookie);

	if (!is_on_host(relay, CLIENT) || !sock_get_peer(client->fd, name))
		return false;
	if (record && (record->flags & RECORD_PEER))
		*name = record->peer;
	else
		name->ip = publish_name_client(relay->container, &name->ip);
	return true;
}

static gboolean reset_if_cut_off(void *data, G_GNUC_UNUSED void *value, void *container)
{
	struct relay *relay = data;
	struct address name, server;

	if (!find_name(relay, &name) || !sock_get_peer(relay->sides[SERVER].fd, &server))
		return FALSE;
	if (is_on_host(relay, SERVER))
		server.port = publish_container_port(container, &server);
	server = publish_arrival(container, server.port, ip_family(&name.ip));
	if (publish_carries(container, &name, &server))
		return FALSE;
	reset(relay);
	return TRUE;
}

void relays_end_cut_off(struct b4ns_container *container)
{
	g_hash_table_foreach_remove(container->relays->all, reset_if_cut_off, container);
}

/*
 * Version 2 moved bytes through pipes: one that the relays shared, and one for each slow side. If
 * such bytes have been lost, the connection must end, and not go on without them.
 */
static void read_pipe(struct b4ns_container *container, struct relay_side *side, int pipe)
{
	struct state *state = container->state;
	const struct record *record = records_find(container->records, side->cookie);
	bool shared = state->pipe_is_used &&
		      !memcmp(state->pipe_user, &side->cookie, sizeof(side->cookie));
	int size = 0;

	if (pipe < 0 && shared)
		pipe = store_take(container->context->store, "pipe.%s", container->key);
	if (pipe < 0) {
		side->failed |= shared || (record && (record->flags & RECORD_HAS_PIPE));
		return;
	}
	if (ioctl(pipe, FIONREAD, &size) == 0 && size > 0)
		side->piped = g_byte_array_set_size(g_byte_array_new(), (guint)size);
	note_pipe(container, side);
	side->failed |= side->piped && read(pipe, side->piped->data, (size_t)size) != size;
	store_close(container->context->store, &pipe);
}

static void resume(struct relay *relay)
{
	struct b4ns_container *container = relay->container;
	struct address name;

	for (int i = CLIENT; i <= SERVER; i++) {
		struct relay_side *side = &relay->sides[i];

		read_pipe(container, side,
			  store_take(container->context->store, "relay.%s.%d.%" G_GUINT64_FORMAT,
				     container->key, i * NAME_STEP + 1,
				     relay->sides[CLIENT].cookie));
		if (side->cookie == container->state->journal.cookie)
			discard_sent(container, side);
	}
	run(relay, !is_on_host(relay, SERVER) && find_name(relay, &name) ? &name : NULL);
}

void relays_resume(struct b4ns_container *container, GArray *saved)
{
	struct store *store = container->context->store;
	g_autoptr(GPtrArray) keys = store_list(store, "relay.%s.0.", container->key);

	for (guint i = 0; i < saved->len; i++) {
		struct saved *client = &g_array_index(saved, struct saved, i);
		const struct record *record = records_find(container->records, client->cookie);
		struct relay *relay;

		if (!record || !(record->flags & RECORD_RELAY))
			continue;
		relay = relay_new(container, fd_steal(&client->fd),
				  rescue_take(saved, record->partner));
		/* If we were killed while storing it, the store has both sockets. */
		if (relay->sides[SERVER].fd < 0) {
			relay_free(relay);
			continue;
		}
		keep_safe(relay);
		resume(relay);
	}
	for (guint i = 0; i < keys->len; i++) {
		const char *key = keys->pdata[i];
		int fds[2];

		if (g_hash_table_contains(container->relays->all,
					  &(uint64_t){ g_ascii_strtoull(key, NULL, 10) }))
			continue;
		for (int side = CLIENT; side <= SERVER; side++) {
			fds[side] = store_take(store, "relay.%s.%d.%s", container->key,
					       side * NAME_STEP, key);
			fcntl(fds[side], F_SETFD, FD_CLOEXEC);
		}
		resume(relay_new(container, fds[CLIENT], fds[SERVER]));
	}
	container->state->pipe_is_used = false;
}
