/*
 * Reserving a host port. The socket that holds it must keep everyone else out, yet let our own
 * listeners in, refuse connections while there are none, and not trip over an earlier run's
 * TIME_WAIT. It binds with SO_REUSEADDR for the last, and listens once, which finds a clash with
 * another such socket. It then stops listening, and has SO_REUSEPORT alone.
 */
#include "peers/port.h"

#include "context.h"
#include "fd.h"
#include "store/store.h"
#include "switch/sock.h"

static int make_reservation(const struct address *host)
{
	int family = ip_family(&host->ip);
	auto_fd fd = sock_make(family, IPPROTO_TCP);
	int result;

	/* A kernel without IPv6. */
	if (fd == -EAFNOSUPPORT && ip_is_any(&host->ip)) {
		family = AF_INET;
		fd = sock_make(family, IPPROTO_TCP);
	}
	if (fd < 0)
		return fd;
	if (family == AF_INET6)
		sock_set_int(fd, IPPROTO_IPV6, IPV6_V6ONLY, 0);
	sock_set_int(fd, SOL_SOCKET, SO_REUSEADDR, 1);
	result = sock_bind(fd, family, host);
	if (result < 0 || listen(fd, 0) < 0)
		return result < 0 ? result : -errno;
	sock_set_int(fd, SOL_SOCKET, SO_REUSEADDR, 0);
	shutdown(fd, SHUT_RDWR);
	sock_set_int(fd, SOL_SOCKET, SO_REUSEPORT, 1);
	return fd_steal(&fd);
}

int port_reserve(struct b4ns_context *context, const struct mapping *mapping, struct port **port)
{
	struct address_text name = address_format(&mapping->host);
	int fd = store_take(context->store, "port.%s", g_strdelimit(name.text, ":", '-'));

	if (fd < 0) {
		fd = make_reservation(&mapping->host);
		if (fd < 0)
			return fd;
		store_put(context->store, fd, "port.%s", name.text);
	}
	*port = g_new(struct port, 1);
	**port = (struct port){ context, *mapping, fd, NULL };
	return 0;
}

void port_free(struct port *port)
{
	store_close(port->context->store, &port->reservation);
	g_free(port);
}

char *port_explain(const struct mapping *mapping, int error)
{
	g_autofree char *name = IN6_IS_ADDR_UNSPECIFIED(&mapping->host.ip) ?
					g_strdup_printf("%u", mapping->host.port) :
					g_strdup(address_format(&mapping->host).text);
	const char *cause = g_strerror(error);

	if (error == EADDRINUSE)
		cause = "the port is in use on the host";
	else if (error == EADDRNOTAVAIL)
		cause = "the host does not have that address";
	else if (error == EACCES)
		cause = "the port needs privilege; use a higher one, or lower the sysctl "
			"net.ipv4.ip_unprivileged_port_start";
	return g_strdup_printf("cannot publish %s/tcp: %s", name, cause);
}

int port_join(int fd, int family, const struct binding *host)
{
	if (family == AF_INET6)
		sock_set_int(fd, IPPROTO_IPV6, IPV6_V6ONLY, host->v6only);
	sock_set_int(fd, SOL_SOCKET, SO_REUSEADDR, 1);
	sock_set_int(fd, SOL_SOCKET, SO_REUSEPORT, 1);
	return sock_bind(fd, family, &host->address);
}
