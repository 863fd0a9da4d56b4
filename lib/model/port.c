/*
 * Reserving a host port. The socket that holds it must keep everyone else out, yet let our own
 * listeners in, refuse connections while there are none, and not trip over an earlier run's
 * TIME_WAIT. It binds with SO_REUSEADDR for the last, and listens once, which finds a clash with
 * another such socket. It then stops listening, and has SO_REUSEPORT alone.
 *
 * For UDP it binds with neither option, and then connects to itself, so that it is given nothing.
 */
#include "model/port.h"

#include <stdatomic.h>

#include "model/context.h"
#include "policy/decide.h"
#include "sys/fd.h"
#include "sys/sock.h"
#include "sys/store.h"

/* A helper that has just been forked, or a process that is dying, keeps sockets open this long. */
enum { LINGER_US = 250 * 1000 };

struct reservation {
	struct b4ns_context *context;
	int fd;
};

struct port_table {
	pthread_mutex_t lock;
	GHashTable *ports;    /* a set, which holds no references */
	GHashTable *released; /* a set of struct release */
	gint64 last_release;
};

struct release {
	struct mapping mapping; /* first, as the key */
	gint64 time;
};

static gboolean same_host(const void *a, const void *b)
{
	return mapping_shares_host(a, b);
}

struct port_table *port_table_new(void)
{
	struct port_table *table = g_new(struct port_table, 1);

	*table = (struct port_table){ MUTEX_INIT, g_hash_table_new(NULL, NULL),
				      g_hash_table_new_full(address_key_hash, same_host, g_free,
							    NULL) };
	return table;
}

void port_table_free(struct port_table *table)
{
	g_hash_table_unref(table->ports);
	g_hash_table_unref(table->released);
	g_free(table);
}

GPtrArray *port_table_list_owned(struct port_table *table)
{
	WITH_LOCK(&table->lock);
	GPtrArray *owned = g_ptr_array_new_with_free_func((GDestroyNotify)port_unref);
	GHashTableIter iterator;
	void *port;

	g_hash_table_iter_init(&iterator, table->ports);
	while (g_hash_table_iter_next(&iterator, &port, NULL))
		if (((struct port *)port)->owner)
			g_ptr_array_add(owned, port_ref(port));
	return owned;
}

static gboolean overlaps(void *port, G_GNUC_UNUSED void *value, void *mapping)
{
	const struct mapping *a = port, *b = mapping;

	return a->udp == b->udp && a->host.port == b->host.port &&
	       (ip_is_any(&a->host.ip) || ip_is_any(&b->host.ip) ||
		ip_equal(&a->host.ip, &b->host.ip));
}

bool port_table_overlaps(struct port_table *table, const struct mapping *mapping)
{
	WITH_LOCK(&table->lock);

	return g_hash_table_find(table->ports, overlaps, (void *)mapping);
}

bool port_table_just_released(struct port_table *table, const struct mapping *mapping)
{
	WITH_LOCK(&table->lock);
	const struct release *release = g_hash_table_lookup(table->released, mapping);

	return release && g_get_monotonic_time() < release->time + LINGER_US;
}

/* Takes the reference to the reservation. */
static struct port *port_new(const struct mapping *mapping, struct reservation *reservation)
{
	struct port_table *table = reservation->context->ports;
	struct port *port = g_new(struct port, 1);
	WITH_LOCK(&table->lock);

	*port = (struct port){ *mapping, reservation, .references = 1 };
	g_hash_table_add(table->ports, port);
	g_hash_table_remove(table->released, mapping);
	return port;
}

static int hold_tcp(int fd, int family, const struct address *host, bool beside)
{
	int result;

	sock_set_int(fd, SOL_SOCKET, SO_REUSEADDR, 1);
	result = sock_bind(fd, family, host);
	if (result == 0 && !beside)
		result = or_errno(listen(fd, 0));
	sock_set_int(fd, SOL_SOCKET, SO_REUSEADDR, 0);
	shutdown(fd, SHUT_RDWR);
	return result;
}

static int hold_udp(int fd, int family, const struct address *host)
{
	struct address self = *host;
	int result = sock_bind(fd, family, host);

	if (ip_is_any(&self.ip))
		self.ip = ip_loopback(AF_INET);
	if (result == 0)
		sock_connect(fd, family, &self);
	return result;
}

static int make_reservation(const struct mapping *mapping, bool beside)
{
	int family = ip_family(&mapping->host.ip), result;
	int protocol = mapping->udp ? IPPROTO_UDP : IPPROTO_TCP;
	auto_fd fd = sock_make(family, protocol);

	/* A kernel without IPv6. */
	if (fd == -EAFNOSUPPORT && ip_is_any(&mapping->host.ip)) {
		family = AF_INET;
		fd = sock_make(family, protocol);
	}
	if (fd < 0)
		return fd;
	if (family == AF_INET6)
		sock_set_int(fd, IPPROTO_IPV6, IPV6_V6ONLY, 0);
	sock_set_int(fd, SOL_SOCKET, SO_REUSEPORT, beside);
	result = mapping->udp ? hold_udp(fd, family, &mapping->host) :
				hold_tcp(fd, family, &mapping->host, beside);
	if (result < 0)
		return result;
	/* This keeps it out of the listeners' SO_REUSEPORT group, whose size we count on. */
	if (mapping->udp)
		sock_set_int(fd, SOL_SOCKET, SO_BINDTOIFINDEX, LOOPBACK_IFINDEX);
	sock_set_int(fd, SOL_SOCKET, SO_REUSEPORT, 1);
	return fd_steal(&fd);
}

int port_reserve(struct b4ns_context *context, const struct mapping *mapping, bool beside,
		 struct port **port)
{
	struct address_text name = address_format(&mapping->host);
	const char *suffix = mapping->udp ? ".udp" : "";
	int fd = store_take(context->store, "port.%s%s", g_strdelimit(name.text, ":", '-'), suffix);
	struct reservation *reservation;

	if (fd < 0) {
		fd = make_reservation(mapping, beside);
		if (fd < 0)
			return fd;
		store_put(context->store, fd, "port.%s%s", name.text, suffix);
	}
	reservation = g_atomic_rc_box_new(struct reservation);
	*reservation = (struct reservation){ context, fd };
	*port = port_new(mapping, reservation);
	return 0;
}

struct port *port_inherit(struct port *from, const struct mapping *mapping)
{
	return mapping_equal(&from->mapping, mapping) ?
		       port_ref(from) :
		       port_new(mapping, g_atomic_rc_box_acquire(from->reservation));
}

struct port *port_ref(struct port *port)
{
	port->references++;
	return port;
}

static void give_up(void *data)
{
	struct reservation *reservation = data;

	store_close(reservation->context->store, &reservation->fd);
}

/* Returns whether it was the last. A port with an owner has a program listening on it still. */
static bool drop_reference(struct port_table *table, struct port *port)
{
	WITH_LOCK(&table->lock);
	struct release release = { port->mapping };

	if (--port->references)
		return false;
	g_hash_table_remove(table->ports, port);
	release.time = g_get_monotonic_time();
	if (release.time > table->last_release + LINGER_US)
		g_hash_table_remove_all(table->released);
	table->last_release = release.time;
	if (!port->owner)
		g_hash_table_add(table->released, g_memdup2(&release, sizeof(release)));
	return true;
}

void port_unref(struct port *port)
{
	if (!drop_reference(port->reservation->context->ports, port))
		return;
	g_atomic_rc_box_release_full(port->reservation, give_up);
	g_free(port);
}

bool port_is_open_to(const struct port *port, const struct b4ns_container *container)
{
	const struct b4ns_container *owner = port->owner;

	return !owner || owner == container;
}

bool port_take(struct port *port, struct b4ns_container *container)
{
	struct b4ns_container *owner = NULL;

	if (atomic_compare_exchange_strong(&port->owner, &owner, container) || owner == container)
		return true;
	port->is_wanted = true;
	return false;
}

char *port_explain(const struct mapping *mapping, int error)
{
	g_autofree char *name = IN6_IS_ADDR_UNSPECIFIED(&mapping->host.ip) ?
					g_strdup_printf("%u", mapping->host.port) :
					g_strdup(address_format(&mapping->host).text);
	const char *cause = g_strerror(error);

	if (error == EADDRINUSE)
		cause = "the port is in use on the host";
	else if (error == EBUSY)
		cause = "a program still listens on it for another container port";
	else if (error == EADDRNOTAVAIL)
		cause = "the host does not have that address";
	else if (error == EMFILE)
		cause = "each port takes a descriptor, and there are too few; raise RLIMIT_NOFILE";
	else if (error == EACCES)
		cause = "the port needs privilege; use a higher one, or lower the sysctl "
			"net.ipv4.ip_unprivileged_port_start";
	return g_strdup_printf("cannot publish %s/%s: %s", name, mapping->udp ? "udp" : "tcp",
			       cause);
}

int port_join(int fd, int family, const struct binding *host)
{
	if (family == AF_INET6)
		sock_set_int(fd, IPPROTO_IPV6, IPV6_V6ONLY, host->v6only);
	/* With UDP it would let any user of the host take the port over. */
	sock_set_int(fd, SOL_SOCKET, SO_REUSEADDR, !host->udp);
	sock_set_int(fd, SOL_SOCKET, SO_REUSEPORT, 1);
	return sock_bind(fd, family, &host->address);
}
