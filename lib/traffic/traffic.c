/*
 * Follows the switched TCP connections, to count their bytes and to have them listed in their
 * containers. We hold none of their sockets, so all that we learn comes from sock_diag.
 *
 * While any is open, a sweep reads the host's connections now and then. The last bytes of one come
 * in the kernel's report of its close. But while anyone listens for those, every close on the
 * machine is slower. So we stop listening while closes are many, and the totals become lower
 * bounds.
 */
#include "traffic/traffic.h"

#include <linux/inet_diag.h>
#include <linux/sock_diag.h>
#include <linux/tcp.h>
#include <sys/epoll.h>
#include <sys/resource.h>

#include "model/context.h"
#include "model/event.h"
#include "sys/fd.h"
#include "sys/lock.h"
#include "sys/loop.h"
#include "sys/netlink.h"
#include "sys/sock.h"
#include "traffic/stand-ins.h"

enum {
	SWEEP_EVERY_US = 1500 * 1000,
	SWEEP_SHARE = 64, /* on a crowded host, sweeps take at most this part of the time */
	LISTED_AFTER_US = 200 * 1000,
	/* Reports cost a connection some 10 us, so this many a second take 1% of a core. */
	CLOSES_PER_SECOND = 1000,
	CLOSES_IN_A_BURST = 3000,
	CLOSE_US = G_USEC_PER_SEC / CLOSES_PER_SECOND,
	/* Reports are read in batches, as seldom as the socket's buffer allows. */
	REPORT_BYTES_PER_US = 200,
	LONGEST_REST_US = 20 * 1000,
	STRANGERS_IN_A_BATCH = 100,
	/* Low descriptors must stay free: see sys/renumber.c. */
	FIRST_STAND_IN = 32768,
	/* These are in a header that clashes with the kernel's. */
	ESTABLISHED = 1,
	UNSWEPT_STATES = 1 << 3 | 1 << 6 | 1 << 10, /* SYN_RECV, TIME_WAIT and LISTEN */
	SENT = 0,
	RECEIVED,
};

/* How far a connection's stand-in has got. */
enum progress { STAND_IN_NONE, STAND_IN_DUE, STAND_IN_BEING_MADE, STAND_IN_TRIED };

struct followed {
	uint64_t cookie; /* first, as the key */
	struct b4ns_container *container;
	struct tuple names;
	int family;
	gint64 since, seen;
	uint64_t bytes[2]; /* that are in the container's counters */
	int stand_in;
	enum progress progress;
	guint listening; /* the value of traffic's when it was last known to be open */
};

struct host_listener {
	struct binding host;
	struct b4ns_container *container;
	struct address dialled[2];
};

struct traffic {
	struct b4ns_context *context;
	pthread_mutex_t lock;
	pthread_cond_t batch_is_made;
	GHashTable *open;      /* a set; only the main thread removes from it */
	GHashTable *listeners; /* port -> GArray of struct host_listener */
	int closes;
	_Atomic guint listening; /* counts the starts and stops, so it is odd while we listen */
	gint64 paid_until;	 /* each close takes its share of the time */
	guint listening_at_sweep;
	bool is_awake;

	/* Only for the main thread. */
	struct watch *watch;
	struct timer *sweep_timer, *listing_timer;
	gint64 sweep_began, counts_are_fresh_until;
	GArray *unlisted; /* cookies */
	int strangers;	  /* other programs' closes in this batch, less the far ends of our own */
};

static void drop_stand_in(struct followed *followed)
{
	followed->container->context->client_fds -= followed->stand_in >= 0;
	fd_clear(&followed->stand_in);
	followed->progress = STAND_IN_NONE;
}

static void followed_free(void *followed)
{
	drop_stand_in(followed);
	g_free(followed);
}

static void set_listening(struct traffic *traffic, bool on)
{
	int change = on ? NETLINK_ADD_MEMBERSHIP : NETLINK_DROP_MEMBERSHIP;

	if (on != traffic->listening % 2 &&
	    sock_set_int(traffic->closes, SOL_NETLINK, change, SKNLGRP_INET_TCP_DESTROY) == 0 &&
	    sock_set_int(traffic->closes, SOL_NETLINK, change, SKNLGRP_INET6_TCP_DESTROY) == 0)
		traffic->listening++;
}

static void pay_for_closes(struct traffic *traffic, int count)
{
	gint64 now = g_get_monotonic_time(), limit = now + (gint64)CLOSES_IN_A_BURST * CLOSE_US;

	traffic->paid_until = MAX(traffic->paid_until, now) + (gint64)count * CLOSE_US;
	if (traffic->paid_until < limit)
		return;
	traffic->paid_until = limit;
	set_listening(traffic, false);
}

static void listen_if_paid(struct traffic *traffic)
{
	if (traffic->paid_until - g_get_monotonic_time() < (gint64)CLOSES_IN_A_BURST * CLOSE_US / 2)
		set_listening(traffic, true);
}

/* Returns false if the kernel has forgotten them, as it does when a program resets a connection. */
static bool read_bytes(const struct tcp_info *info, uint64_t bytes[2])
{
	bytes[SENT] = info->tcpi_bytes_sent - info->tcpi_bytes_retrans;
	bytes[RECEIVED] = info->tcpi_bytes_received;
	return info->tcpi_segs_out || info->tcpi_segs_in;
}

static bool count_bytes(struct followed *followed, const struct nlmsghdr *message)
{
	const struct nlattr *found =
		netlink_find(message, sizeof(struct inet_diag_msg), INET_DIAG_INFO, 0);
	struct totals *totals = &followed->container->state->totals;
	struct tcp_info info = { 0 };
	uint64_t bytes[2];

	if (!found)
		return false;
	memcpy(&info, mnl_attr_get_payload(found),
	       MIN(mnl_attr_get_payload_len(found), sizeof(info)));
	if (!read_bytes(&info, bytes))
		return false;
	for (int way = SENT; way <= RECEIVED; way++) {
		uint64_t more = MAX(bytes[way], followed->bytes[way]) - followed->bytes[way];

		followed->bytes[way] += more;
		totals->open_bytes[way] += more;
		totals->counters[B4NS_COUNTER_SENT + way] += more;
	}
	return true;
}

static void count_end(const struct followed *followed, bool is_whole)
{
	struct totals *totals = &followed->container->state->totals;

	totals->open_bytes[SENT] -= followed->bytes[SENT];
	totals->open_bytes[RECEIVED] -= followed->bytes[RECEIVED];
	totals->counters[B4NS_COUNTER_OPEN]--;
	totals->counters[B4NS_COUNTER_UNCOUNTED] += !is_whole;
}

static struct followed *follow(struct b4ns_container *container, uint64_t cookie,
			       const struct tuple *names)
{
	struct traffic *traffic = container->context->traffic;
	struct followed *followed = g_new(struct followed, 1);

	*followed = (struct followed){ cookie,	       container,
				       *names,	       .since = g_get_monotonic_time(),
				       .stand_in = -1, .listening = traffic->listening };
	g_hash_table_add(traffic->open, followed);
	container->counters[B4NS_COUNTER_OPEN]++;
	return followed;
}

/* A client on the host has come through a relay or another switched socket, which counts it. */
static struct followed *adopt(const struct traffic *traffic, const struct inet_diag_msg *socket,
			      uint64_t cookie)
{
	struct address local = { ip_from_bytes(socket->idiag_family, socket->id.idiag_src),
				 ntohs(socket->id.idiag_sport) };
	struct tuple names = { { ip_from_bytes(socket->idiag_family, socket->id.idiag_dst),
				 ntohs(socket->id.idiag_dport) } };
	const GArray *group = g_hash_table_lookup(traffic->listeners, GUINT_TO_POINTER(local.port));

	if (!group || !names.peer.port || ip_is_loopback(&local.ip) ||
	    ip_equal(&local.ip, &names.peer.ip))
		return NULL;
	for (guint i = 0; i < group->len; i++) {
		const struct host_listener *listener =
			&g_array_index(group, struct host_listener, i);

		if (!binding_takes(&listener->host, &local))
			continue;
		names.local = listener->dialled[ip_family(&local.ip) == AF_INET6];
		event_connection(listener->container,
				 &(struct b4ns_connection){ B4NS_OUTCOME_SWITCHED, NULL,
							    IPPROTO_TCP, names.local, names.peer,
							    true });
		return follow(listener->container, cookie, &names);
	}
	return NULL;
}

static struct followed *find(const struct traffic *traffic, const struct nlmsghdr *message,
			     bool may_adopt)
{
	const struct inet_diag_msg *socket = mnl_nlmsg_get_payload(message);
	uint64_t cookie = (uint64_t)socket->id.idiag_cookie[1] << 32 | socket->id.idiag_cookie[0];
	struct followed *followed = g_hash_table_lookup(traffic->open, &cookie);

	return followed || !may_adopt ? followed : adopt(traffic, socket, cookie);
}

static void hear_close(const struct nlmsghdr *message, void *data)
{
	struct traffic *traffic = data;
	WITH_LOCK(&traffic->lock);
	struct followed *followed = find(traffic, message, false);

	if (!followed) {
		pay_for_closes(traffic, 1);
		followed = find(traffic, message, true);
	}
	traffic->strangers += followed ? -2 : 1;
	/* A burst is borne for the sake of our own connections only. */
	if (traffic->strangers == STRANGERS_IN_A_BATCH)
		pay_for_closes(traffic, CLOSES_IN_A_BURST);
	if (!followed)
		return;
	count_end(followed, count_bytes(followed, message));
	g_hash_table_remove(traffic->open, followed);
}

static void read_closes(struct traffic *traffic)
{
	traffic->strangers = 0;
	if (netlink_read_events(traffic->closes, hear_close, traffic) < 0)
		traffic->listening += 2; /* some were lost, as if we had stopped */
}

static void on_closes(void *data, G_GNUC_UNUSED uint32_t events)
{
	struct traffic *traffic = data;
	int room = sock_get_int(traffic->closes, SOL_SOCKET, SO_RCVBUF);

	read_closes(traffic);
	watch_rest(traffic->watch, MIN(room / REPORT_BYTES_PER_US, LONGEST_REST_US));
}

static void see_open(const struct nlmsghdr *message, void *data)
{
	const struct inet_diag_msg *socket = mnl_nlmsg_get_payload(message);
	struct traffic *traffic = data;
	WITH_LOCK(&traffic->lock);
	/* One that is closing may have been reported already. */
	struct followed *followed = find(traffic, message, socket->idiag_state == ESTABLISHED);

	if (!followed)
		return;
	count_bytes(followed, message);
	followed->seen = traffic->sweep_began;
	followed->listening = traffic->listening;
	followed->family = socket->idiag_family;
	if (!followed->names.local.port)
		followed->names.local.port = ntohs(socket->id.idiag_sport);
	if (socket->idiag_state != ESTABLISHED) {
		drop_stand_in(followed);
	} else if (followed->progress != STAND_IN_TRIED &&
		   (followed->since > followed->seen ||
		    followed->seen - followed->since >= LISTED_AFTER_US)) {
		followed->progress = STAND_IN_DUE;
		g_array_append_val(traffic->unlisted, followed->cookie);
	}
}

/* A socket whose connection is over is reported only once the program has closed it. */
static gboolean end_if_lost(void *key, G_GNUC_UNUSED void *value, void *data)
{
	const struct traffic *traffic = data;
	struct followed *followed = key;

	if (MAX(followed->since, followed->seen) >= traffic->sweep_began)
		return FALSE;
	drop_stand_in(followed);
	if (followed->listening == traffic->listening && traffic->listening % 2)
		return FALSE;
	count_end(followed, false);
	return TRUE;
}

static void list_some(void *data);

static void sweep(struct traffic *traffic, bool with_bytes)
{
	auto_fd queries = netlink_open(NETLINK_SOCK_DIAG, 0);

	read_closes(traffic);
	traffic->sweep_began = g_get_monotonic_time();
	g_array_set_size(traffic->unlisted, 0);
	for (int ipv6 = 0; ipv6 < 2; ipv6++) {
		union netlink_request request;
		struct inet_diag_req_v2 *header =
			netlink_begin(&request, SOCK_DIAG_BY_FAMILY, NLM_F_DUMP, sizeof(*header));

		*header = (struct inet_diag_req_v2){ ipv6 ? AF_INET6 : AF_INET, IPPROTO_TCP,
						     with_bytes << (INET_DIAG_INFO - 1),
						     .idiag_states = ~(uint32_t)UNSWEPT_STATES };
		netlink_ask(queries, &request, see_open, traffic);
	}
	read_closes(traffic);
	pthread_mutex_lock(&traffic->lock);
	if (queries >= 0)
		g_hash_table_foreach_remove(traffic->open, end_if_lost, traffic);
	pthread_mutex_unlock(&traffic->lock);
	if (traffic->unlisted->len)
		timer_start(traffic->context->loop, &traffic->listing_timer, g_get_monotonic_time(),
			    list_some, traffic);
}

/* Takes connections of one container off the list. Returns that container, or NULL. */
static struct b4ns_container *choose_batch(struct traffic *traffic, struct stand_ins *batch,
					   struct followed **chosen)
{
	WITH_LOCK(&traffic->lock);
	GArray *unlisted = traffic->unlisted;
	struct b4ns_container *container = NULL;

	for (guint i = unlisted->len; i-- > 0 && batch->count < STAND_INS_AT_ONCE;) {
		struct followed *followed =
			g_hash_table_lookup(traffic->open, &g_array_index(unlisted, uint64_t, i));

		if (followed && container && followed->container != container)
			continue;
		g_array_remove_index_fast(unlisted, i);
		if (!followed || followed->progress != STAND_IN_DUE)
			continue;
		followed->progress = STAND_IN_BEING_MADE;
		container = followed->container;
		chosen[batch->count] = followed;
		batch->each[batch->count++] =
			(struct stand_in){ followed->names, followed->family };
	}
	return container;
}

/* Stand-ins count among the clients' descriptors, and are made only while half of ours are free. */
static void list_some(void *data)
{
	struct traffic *traffic = data;
	g_autofree struct stand_ins *batch = g_new0(struct stand_ins, 1);
	struct followed *chosen[STAND_INS_AT_ONCE];
	struct b4ns_container *container;
	struct rlimit files = { 0 };
	size_t count;

	getrlimit(RLIMIT_NOFILE, &files);
	if ((rlim_t)traffic->context->client_fds >= files.rlim_cur / 2 ||
	    !(container = choose_batch(traffic, batch, chosen)))
		return;
	batch->lowest_fd = (int)MIN(files.rlim_cur / 2, FIRST_STAND_IN);
	count = batch->count;
	stand_ins_make(container->network, batch);
	pthread_mutex_lock(&traffic->lock);
	for (size_t i = 0; i < count; i++) {
		chosen[i]->stand_in = batch->each[i].fd;
		chosen[i]->progress = STAND_IN_TRIED;
		traffic->context->client_fds += batch->each[i].fd >= 0;
	}
	pthread_cond_broadcast(&traffic->batch_is_made);
	pthread_mutex_unlock(&traffic->lock);
	timer_start(traffic->context->loop, &traffic->listing_timer, g_get_monotonic_time(),
		    list_some, traffic);
}

static void count_unheard(G_GNUC_UNUSED void *port, void *group, G_GNUC_UNUSED void *data)
{
	g_array_index((GArray *)group, struct host_listener, 0)
		.container->counters[B4NS_COUNTER_UNCOUNTED]++;
}

/* While we did not listen, clients may have come and gone that we know nothing of. */
static void note_unheard_clients(struct traffic *traffic)
{
	if (traffic->listening != traffic->listening_at_sweep || traffic->listening % 2 == 0)
		g_hash_table_foreach(traffic->listeners, count_unheard, NULL);
	traffic->listening_at_sweep = traffic->listening;
}

static void on_sweep_timer(void *data)
{
	struct traffic *traffic = data;
	bool with_bytes;
	gint64 cost;

	pthread_mutex_lock(&traffic->lock);
	listen_if_paid(traffic);
	/* The bytes take twice as long to read, and are needed only if a close may go unheard. */
	with_bytes = traffic->paid_until > g_get_monotonic_time() + SWEEP_EVERY_US / 4;
	pthread_mutex_unlock(&traffic->lock);
	sweep(traffic, with_bytes);
	cost = g_get_monotonic_time() - traffic->sweep_began;

	WITH_LOCK(&traffic->lock);
	note_unheard_clients(traffic);
	traffic->is_awake =
		g_hash_table_size(traffic->open) || g_hash_table_size(traffic->listeners);
	if (traffic->is_awake)
		timer_start(traffic->context->loop, &traffic->sweep_timer,
			    traffic->sweep_began + CLAMP(cost * SWEEP_SHARE, SWEEP_EVERY_US,
							 (gint64)4 * SWEEP_EVERY_US),
			    on_sweep_timer, traffic);
	else
		set_listening(traffic, false);
}

void traffic_wake(struct traffic *traffic)
{
	WITH_LOCK(&traffic->lock);

	if (traffic->is_awake && !traffic->sweep_timer)
		timer_start(traffic->context->loop, &traffic->sweep_timer,
			    g_get_monotonic_time() + SWEEP_EVERY_US / 2, on_sweep_timer, traffic);
}

/* One reading serves all the containers that are asked about in a row. */
void traffic_count(struct traffic *traffic)
{
	gint64 now = g_get_monotonic_time();

	if (!traffic->sweep_timer || now < traffic->counts_are_fresh_until)
		return;
	sweep(traffic, true);
	traffic->counts_are_fresh_until = now + 4 * (g_get_monotonic_time() - now);
}

struct traffic *traffic_new(struct b4ns_context *context)
{
	struct traffic *traffic = g_new(struct traffic, 1);

	*traffic = (struct traffic){
		context,
		MUTEX_INIT,
		PTHREAD_COND_INITIALIZER,
		g_hash_table_new_full(g_int64_hash, g_int64_equal, followed_free, NULL),
		g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref),
		netlink_open(NETLINK_SOCK_DIAG, 0),
		.unlisted = g_array_new(FALSE, FALSE, sizeof(uint64_t))
	};
	sock_set_int(traffic->closes, SOL_SOCKET, SO_RCVBUF, 4 << 20);
	if (context->loop)
		traffic->watch = watch_new(context->loop, WATCH_EVENTS, traffic->closes, EPOLLIN,
					   on_closes, traffic);
	return traffic;
}

void traffic_free(struct traffic *traffic)
{
	timer_cancel(&traffic->sweep_timer);
	timer_cancel(&traffic->listing_timer);
	watch_free(traffic->watch);
	fd_clear(&traffic->closes);
	g_hash_table_unref(traffic->open);
	g_hash_table_unref(traffic->listeners);
	g_array_unref(traffic->unlisted);
	g_free(traffic);
}

static gboolean belongs_to(void *followed, G_GNUC_UNUSED void *value, void *container)
{
	return ((struct followed *)followed)->container == container;
}

void traffic_forget(struct b4ns_container *container)
{
	struct traffic *traffic = container->context->traffic;
	WITH_LOCK(&traffic->lock);

	g_hash_table_foreach_remove(traffic->open, belongs_to, container);
}

static void wake_up(struct traffic *traffic)
{
	if (traffic->is_awake)
		return;
	traffic->is_awake = true;
	listen_if_paid(traffic);
	traffic->listening_at_sweep = traffic->listening;
	loop_wake(traffic->context->loop);
}

bool traffic_add(struct b4ns_container *container, uint64_t cookie, const struct tuple *names)
{
	struct traffic *traffic = container->context->traffic;
	WITH_LOCK(&traffic->lock);

	if (g_hash_table_contains(traffic->open, &cookie))
		return false;
	wake_up(traffic);
	follow(container, cookie, names);
	pay_for_closes(traffic, 1);
	return true;
}

void traffic_expect_clients(struct b4ns_container *container, const struct binding *host,
			    const struct address dialled[2])
{
	struct traffic *traffic = container->context->traffic;
	WITH_LOCK(&traffic->lock);
	void *port = GUINT_TO_POINTER(host->address.port);
	GArray *group = g_hash_table_lookup(traffic->listeners, port);

	if (dialled && !group) {
		group = g_array_new(FALSE, FALSE, sizeof(struct host_listener));
		g_hash_table_insert(traffic->listeners, port, group);
	}
	if (dialled) {
		g_array_append_val(group, ((struct host_listener){
						  *host, container, { dialled[0], dialled[1] } }));
		wake_up(traffic);
		return;
	}
	for (guint i = 0; group && i < group->len; i++) {
		const struct host_listener *listener =
			&g_array_index(group, struct host_listener, i);

		if (listener->container == container && binding_equal(&listener->host, host)) {
			if (!g_array_remove_index_fast(group, i)->len)
				g_hash_table_remove(traffic->listeners, port);
			return;
		}
	}
}

void traffic_note_kept(struct traffic *traffic)
{
	if (traffic->listening % 2) {
		WITH_LOCK(&traffic->lock);

		pay_for_closes(traffic, 2);
	}
}

/* Signals interrupt more calls while closes are reported, and the program comes first. */
void traffic_note_interrupted(struct traffic *traffic, uint64_t calls)
{
	WITH_LOCK(&traffic->lock);

	pay_for_closes(traffic, (int)MIN(calls, CLOSES_IN_A_BURST) * CLOSES_PER_SECOND);
}

void traffic_release_port(struct b4ns_container *container, uint16_t port)
{
	struct traffic *traffic = container->context->traffic;
	WITH_LOCK(&traffic->lock);
	struct followed *followed;
	GHashTableIter each;

	g_hash_table_iter_init(&each, traffic->open);
	while (container->counters[B4NS_COUNTER_OPEN] &&
	       g_hash_table_iter_next(&each, (void **)&followed, NULL)) {
		if (followed->container != container || followed->names.local.port != port)
			continue;
		if (followed->progress != STAND_IN_BEING_MADE) {
			drop_stand_in(followed);
			continue;
		}
		/* Its stand-in may have the port already. The table can change while we wait. */
		pthread_cond_wait(&traffic->batch_is_made, &traffic->lock);
		g_hash_table_iter_init(&each, traffic->open);
	}
}

void traffic_add_resumed(struct b4ns_container *container, int fd, const struct tuple *names,
			 struct resumed_traffic *found)
{
	struct traffic *traffic = container->context->traffic;
	WITH_LOCK(&traffic->lock);
	uint64_t cookie = sock_get_u64(fd, SO_COOKIE);
	struct tcp_info info = { 0 };
	struct followed *followed;

	if (g_hash_table_contains(traffic->open, &cookie) ||
	    getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){ sizeof(info) }) < 0)
		return;
	wake_up(traffic);
	followed = follow(container, cookie, names);
	read_bytes(&info, followed->bytes);
	found->open++;
	found->bytes[SENT] += followed->bytes[SENT];
	found->bytes[RECEIVED] += followed->bytes[RECEIVED];
}

/* Those that have ended meanwhile took their last bytes with them. */
void traffic_resume(struct b4ns_container *container, const struct resumed_traffic *found)
{
	struct totals *totals = &container->state->totals;
	uint64_t before = totals->counters[B4NS_COUNTER_OPEN] - found->open;

	for (int way = SENT; way <= RECEIVED; way++) {
		totals->counters[B4NS_COUNTER_SENT + way] +=
			MAX(found->bytes[way], totals->open_bytes[way]) - totals->open_bytes[way];
		totals->open_bytes[way] = found->bytes[way];
	}
	totals->counters[B4NS_COUNTER_UNCOUNTED] += MAX(before, found->open) - found->open;
	totals->counters[B4NS_COUNTER_OPEN] = found->open;
}
