/* Accepts runtimes' connections, and turns each hand-over into an attached container. */
#include "listener.h"

#include <errno.h>
#include <glib.h>
#include <linux/seccomp.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "handover.h"

/* crun may stay silent from "create" to "start", so connections are bounded in number, not time. */
enum { MOST_CONNECTIONS = 1024 };

struct connection {
	int fd;
	struct b4ns_oci_handover *handover;
	int refused; /* the hand-over's filter, while we kill its processes; or -1 */
};

/* An id under which a runtime has handed over. The containers of a pod are one to the library. */
struct member {
	char *id;
	struct b4ns_container *container;
};

struct b4ns_oci_listener {
	struct b4ns_context *context;
	struct b4ns_config *config, *reserved;
	b4ns_log_fn log;
	void *data;
	char *path; /* NULL until the socket is bound */
	int socket, epoll;
	GPtrArray *connections, *members; /* oldest first */
};

static G_GNUC_PRINTF(2, 3) void report(const struct b4ns_oci_listener *listener, const char *format,
				       ...)
{
	g_autofree char *line = NULL;
	va_list arguments;

	va_start(arguments, format);
	line = g_strdup_vprintf(format, arguments);
	va_end(arguments);
	/* Runtimes and images choose some of this text, and it may end on a terminal. */
	if (listener->log) {
		g_autofree char *escaped = g_strescape(line, "\"");

		listener->log(B4NS_LOG_ERROR, escaped, listener->data);
	}
}

static void free_member(void *data)
{
	struct member *member = data;

	b4ns_container_unref(member->container);
	g_free(member->id);
	g_free(member);
}

/* An id is unique only within one runtime's root, so a process must agree, where one is named. */
static struct b4ns_container *find_by_id(const struct b4ns_oci_listener *listener, const char *id,
					 pid_t pid)
{
	for (guint i = listener->members->len; i-- > 0;) {
		const struct member *member = listener->members->pdata[i];

		if (!b4ns_container_is_attached(member->container))
			g_ptr_array_remove_index(listener->members, i);
		else if (g_str_equal(member->id, id) &&
			 (!pid || b4ns_container_has_process(member->container, pid)))
			return member->container;
	}
	return NULL;
}

static bool admit(struct b4ns_oci_listener *listener, struct b4ns_oci_handover *handover)
{
	const char *id = b4ns_oci_handover_get_id(handover);
	pid_t pid = b4ns_oci_handover_get_pid(handover);
	struct b4ns_container *known = find_by_id(listener, id, pid);
	struct b4ns_container *joined = known ? known : b4ns_oci_find_pod(listener->context, pid);
	struct member member = { .container = joined };
	struct b4ns_config *config = NULL;
	g_autofree char *problem = NULL;
	int result;

	if (!known)
		config = joined ? b4ns_config_ref(b4ns_container_get_config(joined)) :
				  b4ns_config_new(listener->context, listener->config);
	if (config)
		b4ns_config_share_ports(config, listener->reserved, false);
	result = b4ns_oci_handover_admit(handover, listener->context, config, &member.container,
					 &problem);
	if (config)
		b4ns_config_share_ports(config, NULL, false);
	b4ns_config_unref(config);
	g_clear_pointer(&listener->reserved, b4ns_config_unref);
	if (problem)
		report(listener, "%s: %s%s", id, problem,
		       result < 0 ? "; its processes are killed" : "");
	if (result < 0 || known)
		return result >= 0;
	member.id = g_strdup(id);
	if (joined)
		b4ns_container_ref(joined);
	g_ptr_array_add(listener->members, g_memdup2(&member, sizeof(member)));
	return true;
}

static void hang_up(struct b4ns_oci_listener *listener, struct connection *connection)
{
	/* A forked child may hold the descriptor too, and then closing does not unregister it. */
	epoll_ctl(listener->epoll, EPOLL_CTL_DEL, connection->fd, NULL);
	epoll_ctl(listener->epoll, EPOLL_CTL_DEL, connection->refused, NULL);
	g_ptr_array_remove(listener->connections, connection);
	b4ns_oci_handover_free(connection->handover);
	close(connection->fd);
	g_free(connection);
}

/* Returns whether there is a filter, which is then watched in the place of the connection. */
static bool refuse(struct b4ns_oci_listener *listener, struct connection *connection)
{
	int fd = handover_get_first_fd(connection->handover);

	if (ioctl(fd, SECCOMP_IOCTL_NOTIF_ID_VALID, &(uint64_t){ 0 }) == 0 || errno != ENOENT)
		return false;
	connection->refused = fd;
	shutdown(connection->fd, SHUT_RDWR);
	epoll_ctl(listener->epoll, EPOLL_CTL_DEL, connection->fd, NULL);
	return epoll_ctl(listener->epoll, EPOLL_CTL_ADD, fd,
			 &(struct epoll_event){ EPOLLIN, { .ptr = connection } }) == 0;
}

/* Returns whether more is to come. */
static bool serve(struct b4ns_oci_listener *listener, struct connection *connection)
{
	g_autofree char *problem = NULL;
	int result;

	if (connection->refused >= 0)
		return b4ns_oci_kill_caller(connection->refused);
	result = b4ns_oci_handover_receive(connection->handover, &problem);
	if (result < 0 && result != -ENODATA)
		report(listener, "bad hand-over: %s", problem);
	if (result > 0 && admit(listener, connection->handover))
		return false;
	return result == 0 || refuse(listener, connection);
}

static void add_connection(struct b4ns_oci_listener *listener, int fd)
{
	struct connection *connection = g_new(struct connection, 1);
	struct epoll_event event = { EPOLLIN, { .ptr = connection } };
	g_autofree char *problem = NULL;

	*connection = (struct connection){ fd, .refused = -1 };
	g_ptr_array_add(listener->connections, connection);
	if (b4ns_oci_handover_new(fd, &connection->handover, &problem) < 0 ||
	    epoll_ctl(listener->epoll, EPOLL_CTL_ADD, fd, &event) < 0) {
		report(listener, "refused a connection: %s", problem ? problem : g_strerror(errno));
		hang_up(listener, connection);
	} else if (listener->connections->len > MOST_CONNECTIONS) {
		report(listener, "dropped the oldest of more than 1024 unfinished hand-overs");
		hang_up(listener, listener->connections->pdata[0]);
	}
}

void b4ns_oci_listener_dispatch(struct b4ns_oci_listener *listener)
{
	struct epoll_event event;
	int fd;

	/* One event at a time, since handling one may free the subject of the next. */
	if (epoll_wait(listener->epoll, &event, 1, 0) == 1 && event.data.ptr &&
	    !serve(listener, event.data.ptr))
		hang_up(listener, event.data.ptr);
	while ((fd = accept4(listener->socket, NULL, NULL, SOCK_CLOEXEC)) >= 0)
		add_connection(listener, fd);
	if (errno != EAGAIN)
		report(listener, "cannot accept a connection: %s", g_strerror(errno));
}

static int open_socket(struct b4ns_oci_listener *listener, const char *path)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	/* Edge-triggered, or a process that is out of descriptors would spin on it. */
	struct epoll_event event = { EPOLLIN | EPOLLET, { .ptr = NULL } };

	if (g_strlcpy(address.sun_path, path, sizeof(address.sun_path)) >= sizeof(address.sun_path))
		return -ENAMETOOLONG;
	listener->socket = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	/* The file takes its mode from the socket. */
	if (listener->socket < 0 || fchmod(listener->socket, 0600) < 0 ||
	    bind(listener->socket, (struct sockaddr *)&address, sizeof(address)) < 0)
		return -errno;
	listener->path = g_canonicalize_filename(path, NULL);
	listener->epoll = epoll_create1(EPOLL_CLOEXEC);
	if (listener->epoll < 0 || listen(listener->socket, SOMAXCONN) < 0 ||
	    epoll_ctl(listener->epoll, EPOLL_CTL_ADD, listener->socket, &event) < 0)
		return -errno;
	return 0;
}

int b4ns_oci_listener_new(struct b4ns_context *context, struct b4ns_config *config,
			  const char *path, b4ns_log_fn log, void *data,
			  struct b4ns_oci_listener **listener)
{
	int result;

	*listener = g_new(struct b4ns_oci_listener, 1);
	**listener = (struct b4ns_oci_listener){
		.context = context,
		.config = config ? b4ns_config_ref(config) : NULL,
		.log = log,
		.data = data,
		.socket = -1,
		.epoll = -1,
		.connections = g_ptr_array_new(),
		.members = g_ptr_array_new_with_free_func(free_member),
	};
	result = open_socket(*listener, path);
	if (result < 0)
		g_clear_pointer(listener, b4ns_oci_listener_free);
	return result;
}

void b4ns_oci_listener_free(struct b4ns_oci_listener *listener)
{
	if (!listener)
		return;
	while (listener->connections->len)
		hang_up(listener, listener->connections->pdata[0]);
	if (listener->path)
		unlink(listener->path);
	if (listener->socket >= 0)
		close(listener->socket);
	if (listener->epoll >= 0)
		close(listener->epoll);
	g_ptr_array_unref(listener->connections);
	g_ptr_array_unref(listener->members);
	g_clear_pointer(&listener->config, b4ns_config_unref);
	b4ns_config_unref(listener->reserved);
	g_free(listener->path);
	g_free(listener);
}

int b4ns_oci_listener_get_fd(const struct b4ns_oci_listener *listener)
{
	return listener->epoll;
}

void listener_reserve(struct b4ns_oci_listener *listener, struct b4ns_config *reserved)
{
	listener->reserved = reserved;
}

bool listener_is_idle(const struct b4ns_oci_listener *listener)
{
	return !listener->connections->len;
}
