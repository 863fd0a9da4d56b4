/*
 * Probes: half of a handshake. With TCP_DEFER_ACCEPT a client holds back its last ACK, and we send
 * a reset instead. The packets meet every rule that a connection would, and yet the listener,
 * whoever's it is, never has anything to accept.
 */
#include "peers/probe.h"

#include "enforce/enforce.h"
#include "network/network.h"
#include "sys/diag.h"
#include "sys/fd.h"
#include "sys/kernel.h"
#include "sys/loop.h"
#include "sys/sock.h"

enum {
	SILENT_AFTER_US = 900 * 1000,
	REPEAT_EVERY_US = 2 * G_USEC_PER_SEC,
	STALE_AFTER_US = 5 * G_USEC_PER_SEC,
	UNUSED_AFTER_US = 30 * G_USEC_PER_SEC,
};

struct probe {
	struct question question; /* first, as the key */
	struct probes *probes;
	int fd;
	struct watch *watch; /* while the handshake is under way */
	struct timer *timer;
	enum answer answer;
	gint64 answered, asked;
	bool repeats;
};

struct probes {
	struct b4ns_container *container;
	GHashTable *all; /* a set */
};

static gboolean same_question(const void *a, const void *b)
{
	const struct question *first = a, *second = b;

	return address_equal(&first->address, &second->address) &&
	       first->from_host == second->from_host && first->witness == second->witness;
}

static void probe_free(void *data)
{
	struct probe *probe = data;

	watch_free(probe->watch);
	timer_cancel(&probe->timer);
	sock_disconnect(probe->fd);
	fd_clear(&probe->fd);
	g_clear_pointer(&probe->question.witness, diag_unref);
	g_free(probe);
}

struct probes *probes_new(struct b4ns_container *container)
{
	struct probes *probes = g_new(struct probes, 1);

	*probes = (struct probes){ container, g_hash_table_new_full(address_key_hash, same_question,
								    probe_free, NULL) };
	return probes;
}

void probes_free(struct probes *probes)
{
	g_hash_table_unref(probes->all);
	g_free(probes);
}

/* Another network can have the same address. Only the namespace that got our SYN knows of it. */
static bool is_witnessed(const struct probe *probe)
{
	const struct question *question = &probe->question;

	struct address source;

	return !question->witness || (sock_get_local(probe->fd, &source) &&
				      diag_find(question->witness, &question->address, &source));
}

static void tick(void *data);

static void tick_in(struct probe *probe, gint64 microseconds)
{
	timer_start(probe->probes->container->loop, &probe->timer,
		    g_get_monotonic_time() + microseconds, tick, probe);
}

static void settle(struct probe *probe)
{
	bool open = sock_get_state(probe->fd) == TCP_ESTABLISHED && is_witnessed(probe);

	g_clear_pointer(&probe->watch, watch_free);
	sock_disconnect(probe->fd);
	probe->answer = open ? ANSWER_OPEN : ANSWER_SHUT;
	probe->answered = g_get_monotonic_time();
	tick_in(probe, REPEAT_EVERY_US);
}

static void on_ready(void *data, G_GNUC_UNUSED uint32_t events)
{
	settle(data);
}

/* Within one machine, the answer is there by the time that connect returns. */
static void begin(struct probe *probe)
{
	const struct address *address = &probe->question.address;

	sock_get_int(probe->fd, SOL_SOCKET, SO_ERROR);
	sock_set_int(probe->fd, IPPROTO_TCP, TCP_DEFER_ACCEPT, 1);
	if (!probe->question.from_host)
		enforce_begin_exemption(probe->probes->container, probe->fd, address);
	if (sock_connect(probe->fd, ip_family(&address->ip), address) == -EINPROGRESS &&
	    sock_get_state(probe->fd) == TCP_SYN_SENT)
		probe->watch = watch_new(probe->probes->container->loop, WATCH_EVENTS, probe->fd,
					 EPOLLOUT, on_ready, probe);
	if (probe->watch)
		tick_in(probe, SILENT_AFTER_US);
	else
		settle(probe);
}

static void tick(void *data)
{
	struct probe *probe = data;

	if (probe->watch)
		settle(probe);
	else if (g_get_monotonic_time() - probe->asked > UNUSED_AFTER_US)
		g_hash_table_remove(probe->probes->all, probe);
	else if (probe->repeats)
		begin(probe);
	else
		tick_in(probe, REPEAT_EVERY_US);
}

static struct probe *ensure(struct probes *probes, const struct question *question)
{
	struct probe *probe = g_hash_table_lookup(probes->all, question);
	int family = ip_family(&question->address.ip), fd;

	if (probe || g_hash_table_size(probes->all) >= MAX_PROBES)
		return probe;
	fd = question->from_host ?
		     sock_make(family, IPPROTO_TCP) :
		     network_make_socket(probes->container->network, family, IPPROTO_TCP);
	if (fd < 0)
		return NULL;
	/* The first look-up may load a kernel module, and an ACK is held back for only 200 ms. */
	if (question->witness)
		diag_find(diag_ref(question->witness), &question->address, &question->address);
	probe = g_new(struct probe, 1);
	*probe = (struct probe){ *question, probes, fd };
	g_hash_table_add(probes->all, probe);
	return probe;
}

static enum answer ask(struct probe *probe, gint64 open_since, gint64 shut_since)
{
	if (!probe)
		return ANSWER_SHUT;
	probe->asked = g_get_monotonic_time();
	if (probe->answer &&
	    probe->answered >= (probe->answer == ANSWER_OPEN ? open_since : shut_since))
		return probe->answer;
	if (!probe->watch)
		begin(probe);
	else if (sock_get_state(probe->fd) != TCP_SYN_SENT)
		settle(probe);
	if (!probe->watch)
		return probe->answer;
	return probe->answer == ANSWER_SHUT ? ANSWER_DOUBTFUL : ANSWER_PENDING;
}

enum answer probes_ask(struct probes *probes, const struct question *question, gint64 open_since,
		       gint64 shut_since)
{
	return ask(ensure(probes, question), open_since, shut_since);
}

bool probes_vouch(struct probes *probes, const struct question *question)
{
	struct probe *probe = ensure(probes, question);
	gint64 since = g_get_monotonic_time() - STALE_AFTER_US;

	if (probe)
		probe->repeats = true;
	return ask(probe, since, since) == ANSWER_OPEN;
}

int probes_open_wait(struct probes *probes, const struct question *question)
{
	const struct probe *probe = g_hash_table_lookup(probes->all, question);

	return probe ? or_errno(fcntl(probe->fd, F_DUPFD_CLOEXEC, 0)) : -ENOENT;
}
