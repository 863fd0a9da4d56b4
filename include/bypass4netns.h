/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * libbypass4netns: gives a rootless container's sockets the speed of the host's.
 *
 * Objects are opaque. A function that can fail returns a negative errno, and one that names no
 * failure has none. Strings and descriptors that you pass stay yours, unless the comment says that
 * the library takes them. A context and all that belongs to it is for one thread at a time, but for
 * b4ns_container_serve(). libbypass4netns(3) has examples, and says what a callback may call.
 *
 * The library allocates through glib, which aborts the process when memory runs out. It forks a
 * helper to look into a container's namespaces, to make a call with a program's credentials, and to
 * move an epoll entry whose descriptor number is in use here. With a store, one more saves waiting
 * clients if you are killed. Helpers send no SIGCHLD, and wait() does not see them.
 */
#ifndef BYPASS4NETNS_H
#define BYPASS4NETNS_H

#include <poll.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/socket.h>
#include <sys/types.h>

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

struct b4ns_cluster;
struct b4ns_config;
struct b4ns_connection;
struct b4ns_container;
struct b4ns_context;
struct b4ns_event;
struct b4ns_socket;
struct b4ns_trap;
struct b4ns_verdict;
struct seccomp_notif;

/* ---- The context: what all containers of one supervisor share ---- */

/* Returns the library's version, as a static string. */
const char *b4ns_version(void);
/* Returns a static string that names a feature which this kernel lacks, or NULL if it lacks none.
 */
const char *b4ns_missing_feature(void);

/*
 * Makes a context, which the caller frees. The calling thread's network namespace is "the host".
 * Fails with -ENOSYS if the kernel lacks a feature, and with -EMFILE without spare descriptors.
 */
int b4ns_context_new(struct b4ns_context **context);
/*
 * Detaches every container and frees the context, which may be NULL. First join the containers'
 * threads, and release your configs and your cluster. What has been stored stays stored.
 */
void b4ns_context_free(struct b4ns_context *context);
/* Returns an attached container, oldest first, or NULL past the last. The pointer is borrowed. */
struct b4ns_container *b4ns_context_get_container(const struct b4ns_context *context, size_t index);
/*
 * Lets the library end its own system calls that a hostile container has made to block. Call this
 * for any container that you do not trust. The signal, such as SIGRTMAX, gets a handler that does
 * nothing, and is sent to a thread only while that is inside the library. 0 turns the guard off.
 * Fails with -EINVAL for a signal that cannot be caught.
 */
int b4ns_context_set_alarm(struct b4ns_context *context, int signal);
/*
 * Takes an open descriptor, of any file, for the sake of its number. To carry a socket's epoll
 * registration over, the library needs the program's descriptor number in this process too. That is
 * quick if the number is free or has been given, and otherwise takes a child process. So a busy
 * supervisor gives its lowest numbers. Fails with -EBADF or -EMFILE, and then fd stays yours.
 */
int b4ns_context_give_fd(struct b4ns_context *context, int fd);

/* How much a line of the log matters. */
enum b4ns_log_level {
	B4NS_LOG_ERROR,
	B4NS_LOG_WARNING,
	B4NS_LOG_INFO,
	B4NS_LOG_DEBUG,
};

/*
 * Receives one line, which lasts for the call and may quote a container's name. A log callback may
 * read names and counters, and may call b4ns_container_detach(); it must call nothing else.
 */
typedef void (*b4ns_log_fn)(enum b4ns_log_level level, const char *message, void *data);
/* Sends the lines up to the level `most` to log, one at a time. With NULL, nothing is logged. */
void b4ns_context_set_log(struct b4ns_context *context, enum b4ns_log_level most, b4ns_log_fn log,
			  void *data);
/* Is like b4ns_log_fn, and also receives the container that the line is about. */
typedef void (*b4ns_container_log_fn)(struct b4ns_container *container, enum b4ns_log_level level,
				      const char *message, void *data);
/* Sends those of the logged lines that are about one container to log instead. It may be NULL. */
void b4ns_context_set_container_log(struct b4ns_context *context, b4ns_container_log_fn log,
				    void *data);

/* ---- Serving: choose one of these ways for the context ---- */

/* Returns a descriptor, owned by the context, that is readable whenever there is work to do. */
int b4ns_context_get_fd(const struct b4ns_context *context);
/* Does the work that is ready, and does not wait for more. Fails only if epoll_wait() does. */
int b4ns_context_dispatch(struct b4ns_context *context);

/*
 * Serves the containers in the library's own loop, which is faster than yours. Returns 1 when fd is
 * readable, and 0 when a container has been detached. fd may be -1. Signals do not end it. Fails as
 * b4ns_context_dispatch() does.
 */
int b4ns_context_run(struct b4ns_context *context, int fd);

/* The most descriptors that b4ns_context_fill_pollfds() asks for. */
#define B4NS_POLLFDS_MAX 16
/*
 * Fills in the descriptors to poll() next, with no timeout, and returns their number. The kernel
 * wakes a supervisor faster in this way than through b4ns_context_get_fd().
 */
size_t b4ns_context_fill_pollfds(struct b4ns_context *context, struct pollfd fds[B4NS_POLLFDS_MAX]);
/* Does the work that poll() has reported in those. Fails as b4ns_context_dispatch() does. */
int b4ns_context_dispatch_pollfds(struct b4ns_context *context, const struct pollfd *fds,
				  size_t count);

/*
 * With true, takes the container out of the context's loop, so that a thread of yours can call
 * b4ns_container_serve(). Then no other container waits for it. With false, puts it back. Go on
 * serving the context in either case. Fails with -ESRCH if the container is detached, and with
 * -EBUSY if its thread has been stuck in one call for a second.
 */
int b4ns_container_set_threaded(struct b4ns_container *container, bool threaded);
/*
 * Serves a threaded container in the calling thread, while another thread uses the context. Returns
 * once the container has ended, has been detached or is no longer threaded. Hold a reference
 * meanwhile; this thread may release it. The callbacks about this container come from this thread,
 * but for B4NS_EVENT_DETACHED.
 */
void b4ns_container_serve(struct b4ns_container *container);

/* ---- Configs: settings that containers may share, and that may change while they run ---- */

/*
 * Returns a new config with one reference. It keeps a reference to parent, which may be NULL. It
 * adds to the parent's ports and rules, and inherits the settings that it does not have itself.
 */
struct b4ns_config *b4ns_config_new(struct b4ns_context *context, struct b4ns_config *parent);
/* Adds a reference, and returns the config. */
struct b4ns_config *b4ns_config_ref(struct b4ns_config *config);
/* Releases a reference, and with the last one the config's ports. config may be NULL. */
void b4ns_config_unref(struct b4ns_config *config);
/* Returns a line that names the cause of the last failure, or "". It lasts until the next one. */
const char *b4ns_config_get_error(const struct b4ns_config *config);

/*
 * Gives the config one of the SETTINGS of bypass4netns(1), as text. A setting that is a list is
 * added to. On failure nothing changes. Fails with -EINVAL for an unknown key or a bad value, and
 * for ports as b4ns_config_publish() does.
 */
int b4ns_config_set(struct b4ns_config *config, const char *key, const char *value);
/*
 * Puts settings in the place of all the config's own, and keeps hold of each port that stays.
 * settings has a key, its value, the next key and so on, and then NULL. Fails as b4ns_config_set()
 * does, changes nothing then, and sets *failed, unless that is NULL, to the pair's number from 0.
 */
int b4ns_config_replace(struct b4ns_config *config, const char *const *settings, size_t *failed);
/*
 * Withdraws those of the ports in `withdrawn` that are published, and adds settings, in one step.
 * withdrawn may be NULL. The other parameters and the failures are as for b4ns_config_replace().
 */
int b4ns_config_update(struct b4ns_config *config, const char *withdrawn,
		       const char *const *settings, size_t *failed);
/*
 * Gives the config another parent, or with NULL none. Fails with -ELOOP if parent descends from
 * config, and with -EINVAL if it is of another context.
 */
int b4ns_config_set_parent(struct b4ns_config *config, struct b4ns_config *parent);

/*
 * Reserves host ports now, all of them or none. ports is a comma-separated list of
 * [IP:]HOST[-LAST]:CONTAINER[-LAST][/tcp|/udp]. Fails with -EINVAL for bad text; with -EBUSY while
 * a program still listens on a port for another container port; and with the error of bind(), such
 * as -EADDRINUSE, -EACCES or -EMFILE.
 */
int b4ns_config_publish(struct b4ns_config *config, const char *ports);
/*
 * Withdraws ports, all of them or none. Under host-listeners, a listener keeps its host port until
 * it is closed, but clients are reset. Fails with -EINVAL for bad text, or -ENOENT if one is not
 * published.
 */
int b4ns_config_unpublish(struct b4ns_config *config, const char *ports);
/*
 * Lets config publish the host ports of other, which is of the same context, so that a port can
 * move without being let go. It stays reserved while any config has it, and goes to the first
 * container that listens. Without may_remap, it must lead to the same container port. config keeps
 * a reference to other until you pass NULL, which ends all sharing and leaves config the ports that
 * it has.
 */
void b4ns_config_share_ports(struct b4ns_config *config, struct b4ns_config *other, bool may_remap);
/*
 * Reads back one of the config's own ports. "Any address" is given as AF_INET6's. Returns 0 for a
 * TCP port and IPPROTO_UDP for a UDP one, or -ENOENT past the last.
 */
int b4ns_config_get_port(const struct b4ns_config *config, size_t index,
			 struct sockaddr_storage *host, uint16_t *container_port);
/* Receives one port as text, which lasts for the call. Equal ports have equal text. */
typedef void (*b4ns_port_fn)(const char *port, void *data);
/*
 * Visits each single port of a list such as b4ns_config_publish() takes, and reserves nothing.
 * Fails with -EINVAL for bad text, before the first visit, and sets the config's error.
 */
int b4ns_config_parse_ports(struct b4ns_config *config, const char *ports, b4ns_port_fn visit,
			    void *data);

/* Never switches connections to these comma-separated CIDRs. Fails with -EINVAL for bad text. */
int b4ns_config_ignore(struct b4ns_config *config, const char *subnets);
/* With true, leaves all ports to someone else. Ports that are given later are only checked. */
void b4ns_config_set_ignore_bind(struct b4ns_config *config, bool ignore);
/* With false, sockets stay in the container and published ports are relayed. */
void b4ns_config_set_switching(struct b4ns_config *config, bool on);

/* When the library makes a threaded program's calls itself; see bypass4netns-security(7). */
enum b4ns_strict {
	B4NS_STRICT_AUTO, /* where the kernel cannot enforce the rules, or seal the sockets */
	B4NS_STRICT_ALWAYS,
	B4NS_STRICT_NEVER,
};

/* Sets when the config's containers are strict. An unknown value means always. */
void b4ns_config_set_strict(struct b4ns_config *config, enum b4ns_strict strict);

/* ---- Containers ---- */

/* You receive the notifications, and pass them to b4ns_container_handle_request(). */
#define B4NS_ATTACH_MANUAL 1U

/*
 * Supervises the processes under a seccomp filter, until the last one is gone. The library
 * duplicates notify_fd, and keeps a reference to config. pid is a process in the container's
 * network namespace; with 0, the first one to make a trapped call is taken. Unless container is
 * NULL, it receives a reference that you release. Fails with -EBADF if notify_fd is no seccomp
 * listener, -ESRCH if there is no such process, -EINVAL for bad arguments, or -EMFILE.
 */
int b4ns_container_attach(struct b4ns_context *context, struct b4ns_config *config, int notify_fd,
			  pid_t pid, unsigned int flags, struct b4ns_container **container);
/*
 * Adds another filter of the same container, as a runtime's exec makes. The library duplicates
 * notify_fd. Fails with -EBADF or -EMFILE as above, -EMLINK past 1024 filters, -ESRCH if the
 * container has ended, and -EBUSY if its thread is stuck.
 */
int b4ns_container_add_notify_fd(struct b4ns_container *container, int notify_fd);
/*
 * Handles a notification that you have received from notify_fd, and dispatches the context too.
 * Returns 1 if the library answers it, now or later, and 0 if it is not for one of our traps. Fails
 * with -EBADF if notify_fd is not the container's, and with -ESRCH if the container has ended.
 */
int b4ns_container_handle_request(struct b4ns_container *container, int notify_fd,
				  const struct seccomp_notif *request);
/*
 * Stops supervising the container and closes its filters. Unless someone else holds those, its
 * trapped calls then fail with ENOSYS. From within a callback, it takes effect at the context's
 * next dispatch. It does nothing to a container that is detached already.
 */
void b4ns_container_detach(struct b4ns_container *container);
/* Adds a reference, and returns the container. It keeps the name and the counters after the end. */
struct b4ns_container *b4ns_container_ref(struct b4ns_container *container);
/* Releases a reference, which does not detach the container. container may be NULL. */
void b4ns_container_unref(struct b4ns_container *container);

/* Names the container for the log. The library copies up to 255 bytes, in whole characters. */
void b4ns_container_set_name(struct b4ns_container *container, const char *name);
/* Returns the name, which the container owns. At first that is "pid N". */
const char *b4ns_container_get_name(const struct b4ns_container *container);
/* Returns false once the container has been detached. */
bool b4ns_container_is_attached(const struct b4ns_container *container);
/* Returns whether the container is attached and has the process in its network namespace. */
bool b4ns_container_has_process(const struct b4ns_container *container, pid_t pid);
/* Returns the container's config, which is borrowed, or NULL once the container is detached. */
struct b4ns_config *b4ns_container_get_config(const struct b4ns_container *container);

/* What has become of a published port. */
enum b4ns_port_state {
	B4NS_PORT_IDLE, /* reserved, and nothing listens */
	B4NS_PORT_SWITCHED,
	B4NS_PORT_RELAYED,
	B4NS_PORT_TAKEN, /* by another container of a shared config */
};

/*
 * Reads one of the published ports that apply to the container. protocol is set to IPPROTO_TCP or
 * IPPROTO_UDP. Returns an enum b4ns_port_state, -ENOENT past the last port, or -EBUSY if the
 * container's thread is stuck.
 */
int b4ns_container_get_port(struct b4ns_container *container, size_t index,
			    struct sockaddr_storage *host, uint16_t *container_port, int *protocol);
/*
 * Reads the address of a TCP listener that faces the container's network and is not switched.
 * Returns the enum b4ns_reason for that, or fails as b4ns_container_get_port() does.
 */
int b4ns_container_get_slow_listener(struct b4ns_container *container, size_t index,
				     struct sockaddr_storage *address);

/* ---- Verdicts: what becomes of a connection ---- */

/* What the library does with a connect. */
enum b4ns_action {
	B4NS_ACTION_KEEP,   /* connect inside the container */
	B4NS_ACTION_SWITCH, /* connect a host socket to the target */
	B4NS_ACTION_REFUSE,
	B4NS_ACTION_SUPPLY, /* install the policy's own socket */
};

/* Why a socket stays in the container. Later releases add values at the end. */
enum b4ns_reason {
	B4NS_REASON_NONE,
	B4NS_REASON_LOCAL,
	B4NS_REASON_NO_UPLINK,
	B4NS_REASON_NO_HOST_ROUTE,
	B4NS_REASON_IGNORED,
	B4NS_REASON_FIREWALL,
	B4NS_REASON_NAMESPACE,
	B4NS_REASON_OPTION,
	B4NS_REASON_SOURCE,
	B4NS_REASON_SHARED,
	B4NS_REASON_EPOLL,
	B4NS_REASON_PORT_TAKEN,
	B4NS_REASON_NO_ACCESS,
	B4NS_REASON_RESOURCES,
	B4NS_REASON_NOT_PUBLISHED,
	B4NS_REASON_PUBLISHED_LATE,
	B4NS_REASON_UNPROVEN,
	B4NS_REASON_ENGINE_OPTION,
	B4NS_REASON_ENGINE_FIREWALL,
	B4NS_REASON_TRAFFIC_CONTROL,
	B4NS_REASON_LANDLOCK,
	B4NS_REASON_TUNNEL,
	B4NS_REASON_LABEL,
	B4NS_REASON_COSTLY,
};

/* Returns a static phrase that explains the reason to a person, or NULL past the last reason. */
const char *b4ns_reason_describe(enum b4ns_reason reason);

/*
 * Sees the verdict on each new TCP connection, which lasts for the call, and may change it. The
 * program waits meanwhile. The callback may use the verdict, read from this container, and detach
 * it. It must not change a config, attach a container, dispatch, or free the context.
 */
typedef void (*b4ns_policy_fn)(struct b4ns_container *container, struct b4ns_verdict *verdict,
			       void *data);
/*
 * Sets the config's policy callback, or with NULL removes it. The nearest config's callback is the
 * only one that runs. It makes containers strict, so that no race gets round it.
 */
void b4ns_config_set_policy(struct b4ns_config *config, b4ns_policy_fn policy, void *data);

/*
 * Finds what a connect to this address would get now, before the policy callback. The caller frees
 * the verdict. Fails with -EINVAL unless it is an internet address, with -ESRCH if the container is
 * detached, and with -EBUSY if its thread is stuck.
 */
int b4ns_container_get_verdict(struct b4ns_container *container, const struct sockaddr *destination,
			       socklen_t length, struct b4ns_verdict **verdict);
/* Frees a verdict from b4ns_container_get_verdict(). It may be NULL. */
void b4ns_verdict_free(struct b4ns_verdict *verdict);

/* Returns what the library is going to do. */
enum b4ns_action b4ns_verdict_get_action(const struct b4ns_verdict *verdict);
/* Returns why the action is B4NS_ACTION_KEEP, and otherwise B4NS_REASON_NONE. */
enum b4ns_reason b4ns_verdict_get_reason(const struct b4ns_verdict *verdict);
/* Reads the address that was dialled, and returns its length. A mapped one comes as AF_INET. */
socklen_t b4ns_verdict_get_destination(const struct b4ns_verdict *verdict,
				       struct sockaddr_storage *address);
/* Reads the address that a host socket would be connected to, in the same way. */
socklen_t b4ns_verdict_get_target(const struct b4ns_verdict *verdict,
				  struct sockaddr_storage *address);

/* Has the program's own socket connect to the address that it dialled. */
void b4ns_verdict_keep(struct b4ns_verdict *verdict);
/* Has the connect fail with error, a positive errno. Any other number gives EACCES. */
void b4ns_verdict_refuse(struct b4ns_verdict *verdict, int error);
/*
 * Has a host socket connect to target, while the program goes on seeing the address that it
 * dialled. If the socket cannot be switched, the connect fails with ENETUNREACH. This function
 * fails, and leaves the verdict alone, with -EINVAL for a bad address, -EAFNOSUPPORT for one of
 * another family than was dialled, and -ENETUNREACH if the host has no route to it.
 */
int b4ns_verdict_redirect(struct b4ns_verdict *verdict, const struct sockaddr *target,
			  socklen_t length);
/*
 * Takes fd, a connected stream socket of any family, and gives it to the program. If that cannot be
 * done, the connect fails with ENETUNREACH. Use B4NS_TRAPS_TCP_OPTIONS if the socket is not TCP's
 * and the program sets TCP's options.
 */
void b4ns_verdict_supply(struct b4ns_verdict *verdict, int fd);

/* ---- Sockets, counters and events ---- */

/* How a switched socket came about. */
enum b4ns_socket_kind {
	B4NS_SOCKET_OUTBOUND,
	B4NS_SOCKET_LISTENER,
	B4NS_SOCKET_ACCEPTED,
};

/* The addresses of a switched socket. */
enum b4ns_name {
	B4NS_NAME_VIRTUAL_LOCAL, /* what the program sees */
	B4NS_NAME_VIRTUAL_PEER,
	B4NS_NAME_REAL_LOCAL, /* what the host sees */
	B4NS_NAME_REAL_PEER,
};

/* Receives a socket, which lasts for the call. It may call what a policy callback may. */
typedef void (*b4ns_socket_fn)(const struct b4ns_socket *socket, void *data);

/*
 * Visits each of the container's switched sockets once, and returns their number. visit may be
 * NULL. This reads every descriptor of every process, so it can be slow. Fails with -EMFILE.
 */
int b4ns_container_list_sockets(struct b4ns_container *container, b4ns_socket_fn visit, void *data);
/*
 * Visits descriptor fd of process pid. visit may be NULL. Fails with -ENOENT if that socket is not
 * switched; with -EBADF, -ENOTSOCK, -ESRCH or -EPERM if there is none that we may look at; and with
 * -EBUSY if the container's thread is stuck.
 */
int b4ns_container_lookup_socket(struct b4ns_container *container, pid_t pid, int fd,
				 b4ns_socket_fn visit, void *data);

/* Returns how the socket came about. */
enum b4ns_socket_kind b4ns_socket_get_kind(const struct b4ns_socket *socket);
/* Returns the socket's SO_COOKIE, which no other socket has until the machine restarts. */
uint64_t b4ns_socket_get_cookie(const struct b4ns_socket *socket);
/* Reads one of the socket's addresses. Returns its length, or 0 if the socket has no such one. */
socklen_t b4ns_socket_get_name(const struct b4ns_socket *socket, enum b4ns_name name,
			       struct sockaddr_storage *address);
/* Returns IPPROTO_TCP, IPPROTO_MPTCP or IPPROTO_UDP, or 0 for a socket of another family. */
int b4ns_socket_get_protocol(const struct b4ns_socket *socket);
/*
 * Reads how many bytes the peer has acknowledged, and how many have arrived. Returns false where
 * the kernel does not count them, as for listeners and UDP.
 */
bool b4ns_socket_get_bytes(const struct b4ns_socket *socket, uint64_t *sent, uint64_t *received);

/* What the library counts for each container. Later releases add values at the end. */
enum b4ns_counter {
	B4NS_COUNTER_CALLS,
	B4NS_COUNTER_CONNECTS,	/* switched */
	B4NS_COUNTER_LISTENERS, /* whose clients are switched */
	B4NS_COUNTER_RELAYS,
	B4NS_COUNTER_REFUSED,
	B4NS_COUNTER_REFUSED_CLIENTS, /* those of the refused that were inbound */
	B4NS_COUNTER_ACCEPTS,	      /* switched */
	B4NS_COUNTER_OPEN,	      /* the switched connections that are open now */
	B4NS_COUNTER_UNCOUNTED,	      /* those of which some bytes may be missing below */
	B4NS_COUNTER_SENT,	      /* bytes on switched connections */
	B4NS_COUNTER_RECEIVED,
	B4NS_COUNTER_RELAY_SENT,
	B4NS_COUNTER_RELAY_RECEIVED,
	B4NS_COUNTER_LINK_SENT, /* bytes on the links that its engine gave it, with their headers */
	B4NS_COUNTER_LINK_RECEIVED,
};

/*
 * Brings the bytes of the container's links and open connections up to date. This reads a list of
 * the host's connections. Fails with -ESRCH if it is detached, and -EBUSY if its thread is stuck.
 */
int b4ns_container_update_counters(struct b4ns_container *container);
/* Returns a count since the container was first attached, or 0 for an unknown counter. */
uint64_t b4ns_container_get_counter(const struct b4ns_container *container,
				    enum b4ns_counter counter);
/* Returns how many sockets have stayed in the container for this reason, in the same way. */
uint64_t b4ns_container_get_kept(const struct b4ns_container *container, enum b4ns_reason reason);
/*
 * Reads one of the last few addresses that such sockets dialled or listened on, latest first.
 * Returns 0, or fails as b4ns_container_get_port() does.
 */
int b4ns_container_get_kept_address(struct b4ns_container *container, enum b4ns_reason reason,
				    size_t index, struct sockaddr_storage *address);

/* What has happened. Ignore types that you do not know. */
enum b4ns_event_type {
	B4NS_EVENT_SWITCHED,
	B4NS_EVENT_KEPT,
	B4NS_EVENT_DETACHED,
};

/*
 * Receives an event, which lasts for the call. It may call what a policy callback may, and for
 * B4NS_EVENT_DETACHED it may also release containers and configs.
 */
typedef void (*b4ns_event_fn)(const struct b4ns_event *event, void *data);
/*
 * Sets the event handler, or with NULL removes it. A handler makes each switch a little slower. Do
 * not call this while a container is threaded.
 */
void b4ns_context_set_event_handler(struct b4ns_context *context, b4ns_event_fn handler,
				    void *data);

/* Returns what has happened. */
enum b4ns_event_type b4ns_event_get_type(const struct b4ns_event *event);
/* Returns the container that it has happened to. The pointer is borrowed. */
struct b4ns_container *b4ns_event_get_container(const struct b4ns_event *event);
/* Returns the socket of a B4NS_EVENT_SWITCHED, which lasts as the event does; otherwise NULL. */
const struct b4ns_socket *b4ns_event_get_socket(const struct b4ns_event *event);
/* Returns the reason for a B4NS_EVENT_KEPT, and otherwise B4NS_REASON_NONE. */
enum b4ns_reason b4ns_event_get_reason(const struct b4ns_event *event);

/* What has become of a connection. */
enum b4ns_outcome {
	B4NS_OUTCOME_SWITCHED,
	B4NS_OUTCOME_RELAYED,
	B4NS_OUTCOME_KEPT,
	B4NS_OUTCOME_REFUSED,
};

/* Receives a connection, which lasts for the call. It may call what a log callback may. */
typedef void (*b4ns_connection_fn)(struct b4ns_container *container,
				   const struct b4ns_connection *connection, void *data);
/*
 * Passes each new connection of any container to handler, one at a time, and with NULL stops that.
 * You may call this while containers are threaded.
 */
void b4ns_context_set_connection_handler(struct b4ns_context *context, b4ns_connection_fn handler,
					 void *data);
/*
 * Visits the last few peers that were refused, latest first. Fails as
 * b4ns_container_update_counters() does.
 */
int b4ns_container_list_refusals(struct b4ns_container *container, b4ns_connection_fn visit,
				 void *data);

/* Returns what has become of it. */
enum b4ns_outcome b4ns_connection_get_outcome(const struct b4ns_connection *connection);
/* Returns a phrase that says why, such as the rule that refused it, or "". It is borrowed. */
const char *b4ns_connection_get_cause(const struct b4ns_connection *connection);
/* Returns whether it is a client of one of the container's ports. */
bool b4ns_connection_is_inbound(const struct b4ns_connection *connection);
/* Returns its IPPROTO_ number, or 0 if that is not known. */
int b4ns_connection_get_protocol(const struct b4ns_connection *connection);
/* Returns the id of the thread that made or accepted it, or 0 if that is not known. */
pid_t b4ns_connection_get_thread(const struct b4ns_connection *connection);
/* Reads one of its two virtual names. Returns the length, or 0 if that name is not known. */
socklen_t b4ns_connection_get_name(const struct b4ns_connection *connection, enum b4ns_name name,
				   struct sockaddr_storage *address);

/* ---- Other nodes: see bypass4netns-cluster(7) ---- */

/*
 * Returns a new cluster, which once it is started switches connections to and from other nodes:
 * those to published ports through etcd, and those to other ports with a key that the nodes share.
 * The caller frees it, before the context.
 */
struct b4ns_cluster *b4ns_cluster_new(struct b4ns_context *context);
/* Waits up to a second to withdraw this node's records, and frees the cluster. It may be NULL. */
void b4ns_cluster_free(struct b4ns_cluster *cluster);
/*
 * Gives the cluster one of the daemon's settings that begin with "multinode-". Fails with -EINVAL
 * for an unknown key or a bad value, and with -EBUSY once the cluster has started.
 */
int b4ns_cluster_set(struct b4ns_cluster *cluster, const char *key, const char *value);
/*
 * Keeps in touch with the other nodes from now on, while the context is served. With a key, it
 * listens on two ports of the host as soon as those are free. Unless it has a key and no address
 * of etcd, it loads libcurl, which starts a thread to look up a host name. Fails with -EINVAL if a
 * setting is missing, with -ELIBACC or -EIO if libcurl cannot be used, and with -EBUSY while
 * another cluster of the context has been started.
 */
int b4ns_cluster_start(struct b4ns_cluster *cluster);
/* Returns a line that names the cause of the last failure, or "". It lasts until the next one. */
const char *b4ns_cluster_get_error(const struct b4ns_cluster *cluster);

/* ---- Socket options ---- */

/* Receives the static name of an option that could not be copied, and a positive errno. */
typedef void (*b4ns_option_fn)(const char *option, int error, void *data);

/*
 * Sets on the new socket `to` each option in which `from` differs from a new socket of its kind.
 * Returns how many could not be copied, after reporting each to missed, which may be NULL. This
 * needs no context. Fails with -EBADF or -ENOTSOCK unless both are sockets.
 */
int b4ns_options_copy(int from, int to, b4ns_option_fn missed, void *data);

/* ---- The trapped calls ---- */

/* Traps that slow every program, and so are only for those that need them. These are bits. */
enum b4ns_traps {
	B4NS_TRAPS_BASIC = 0,
	B4NS_TRAPS_SENDS = 1,	    /* for udp=all and standalone */
	B4NS_TRAPS_TCP_OPTIONS = 2, /* so that a supplied socket passes for TCP */
	B4NS_TRAPS_ACCEPTS = 4,	    /* every accept, which the basic traps have too */
	B4NS_TRAPS_RULES = 8,	  /* a program starts only once its deny rules are in the kernel */
	B4NS_TRAPS_NO_PORTS = 16, /* leaves out basic ones; a later port is then relayed */
};

/* Returns the first three bits of enum b4ns_traps, as the config's settings need them. */
unsigned int b4ns_config_get_traps(const struct b4ns_config *config);
/*
 * Returns all the bits that fit the config as it is now. A container with B4NS_TRAPS_NO_PORTS needs
 * the setting no-ports if it may get a port later, or can reach other containers of yours.
 */
unsigned int b4ns_config_fit_traps(const struct b4ns_config *config);

/*
 * Puts the calling thread under a filter that has the basic traps and allows all else. Returns the
 * filter's notify descriptor, which the caller passes on and closes. It sets no_new_privs unless
 * the thread has CAP_SYS_ADMIN. Fails with -EBUSY under a filter that has a listener already.
 */
int b4ns_filter_load(void);
/*
 * Does the same, with more bits of enum b4ns_traps. Under B4NS_TRAPS_SENDS, sendmsg() is trapped,
 * so the supervisor must fetch the descriptor with pidfd_getfd().
 */
int b4ns_filter_load_with(unsigned int levels);

/*
 * Returns a static row of the table of traps, for a filter of your own, or NULL past the last. The
 * rows for one call are adjacent. libbypass4netns-oci(3) merges them into a profile for you.
 */
const struct b4ns_trap *b4ns_trap_get(size_t index);
/* Returns the row's level. Leave a row out unless that is basic, or one that you want. */
enum b4ns_traps b4ns_trap_get_level(const struct b4ns_trap *trap);
/* Returns whether a filter with these bits of enum b4ns_traps has the row. */
bool b4ns_trap_is_in(const struct b4ns_trap *trap, unsigned int levels);
/* Returns the static name of the row's system call, as libseccomp knows it. */
const char *b4ns_trap_get_syscall(const struct b4ns_trap *trap);
/* Returns 0 if the call is to be notified, and otherwise the errno that the filter must give. */
int b4ns_trap_get_errno(const struct b4ns_trap *trap);
/*
 * Reads one of the row's conditions, or returns false past the last. The row applies to a call if
 * (args[*argument] & *mask) == *value for every condition.
 */
bool b4ns_trap_get_condition(const struct b4ns_trap *trap, size_t index, unsigned int *argument,
			     uint64_t *mask, uint64_t *value);
/* Returns true if the row is needed only where args[*argument] >= *minimum as well. */
bool b4ns_trap_get_minimum(const struct b4ns_trap *trap, unsigned int *argument, uint64_t *minimum);

/* ---- Outliving the process ---- */

/*
 * Asks you to have a copy of fd held under name, outside this process, or if fd is -1 to have that
 * copy closed. The library goes on owning fd, and closes it only after the second call. Calls come
 * one at a time. The callback may call b4ns_container_detach(), and nothing else.
 */
typedef void (*b4ns_store_fn)(const char *name, int fd, void *data);

/*
 * Passes all that the context has now to store, and from then on each change. It may be NULL. While
 * there is a store, a client that waits for its server lacks FD_CLOEXEC.
 */
void b4ns_context_set_store(struct b4ns_context *context, b4ns_store_fn store, void *data);
/* Takes one stored descriptor into a new context. Do so before you publish ports or attach. */
void b4ns_context_restore(struct b4ns_context *context, const char *name, int fd);
/*
 * Attaches the restored containers again, and returns their number. Each gets a new config with its
 * own settings, whose parent is config. Their waiting calls are answered from the next dispatch on.
 * A policy callback cannot be stored, nor can a config between a container's own and the root one.
 * So a container that had such a callback or such deny rules has every connection refused, until
 * you call b4ns_config_set_policy() or b4ns_config_set_parent() on its config.
 */
int b4ns_context_resume(struct b4ns_context *context, struct b4ns_config *config);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
