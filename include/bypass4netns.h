/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * libbypass4netns: gives a rootless container's sockets the speed of the host's.
 *
 * Objects are opaque. A function that can fail returns a negative errno. A context and all that
 * belongs to it is for one thread at a time. See libbypass4netns(3).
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
struct b4ns_container;
struct b4ns_context;
struct b4ns_event;
struct b4ns_socket;
struct b4ns_trap;
struct b4ns_verdict;
struct seccomp_notif;

const char *b4ns_version(void);

/* Names a feature that the library needs and this kernel lacks, or returns NULL. */
const char *b4ns_missing_feature(void);

/* ---- The context: one event source for any number of containers ---- */

enum b4ns_log_level {
	B4NS_LOG_ERROR,
	B4NS_LOG_WARNING,
	B4NS_LOG_INFO,
	B4NS_LOG_DEBUG,
};

typedef void (*b4ns_log_fn)(enum b4ns_log_level level, const char *message, void *data);

/* The caller's network namespace is "the host". Fails with -ENOSYS if a feature is missing. */
int b4ns_context_new(struct b4ns_context **context);
/* Detaches every container. Release configs and containers first. The store is left as it is. */
void b4ns_context_free(struct b4ns_context *context);
void b4ns_context_set_log(struct b4ns_context *context, enum b4ns_log_level most, b4ns_log_fn log,
			  void *data);

/* Call b4ns_context_dispatch() whenever this descriptor is readable. It does not wait. */
int b4ns_context_get_fd(const struct b4ns_context *context);
int b4ns_context_dispatch(struct b4ns_context *context);

/* The faster way, in place of the two above: fill, poll() with no timeout, dispatch. */
#define B4NS_POLLFDS_MAX 16
size_t b4ns_context_fill_pollfds(struct b4ns_context *context, struct pollfd fds[B4NS_POLLFDS_MAX]);
int b4ns_context_dispatch_pollfds(struct b4ns_context *context, const struct pollfd *fds,
				  size_t count);

typedef void (*b4ns_container_log_fn)(struct b4ns_container *container, enum b4ns_log_level level,
				      const char *message, void *data);
/* Sends the log's lines about one container to this callback instead. */
void b4ns_context_set_container_log(struct b4ns_context *context, b4ns_container_log_fn log,
				    void *data);
/* Guards every dispatch against blocking calls, with this signal, which becomes the library's. */
int b4ns_context_set_alarm(struct b4ns_context *context, int signal);
/* Serves until fd is readable (1), or until a container has been detached (0). fd may be -1. */
int b4ns_context_run(struct b4ns_context *context, int fd);
/* Gives the library an open descriptor for the sake of its number, to carry epoll entries over. */
int b4ns_context_give_fd(struct b4ns_context *context, int fd);
/* Takes the container out of the context's loop, for b4ns_container_serve(), or puts it back. */
int b4ns_container_set_threaded(struct b4ns_container *container, bool threaded);
/* Serves the container in the calling thread, until it ends or is no longer threaded. */
void b4ns_container_serve(struct b4ns_container *container);

/* The attached containers, oldest first; NULL past the last. The pointer is borrowed. */
struct b4ns_container *b4ns_context_get_container(const struct b4ns_context *context, size_t index);

/* ---- Configuration: may be shared by containers, and changed while they run ---- */

enum b4ns_strict {
	B4NS_STRICT_AUTO, /* with published TCP ports, deny rules or a policy callback */
	B4NS_STRICT_ALWAYS,
	B4NS_STRICT_NEVER,
};

/* With a parent, the config adds to the parent's ports and subnets and inherits the rest. */
struct b4ns_config *b4ns_config_new(struct b4ns_context *context, struct b4ns_config *parent);
struct b4ns_config *b4ns_config_ref(struct b4ns_config *config);
void b4ns_config_unref(struct b4ns_config *config);

/* One line about the last failed setter, naming the value and the cause. */
const char *b4ns_config_get_error(const struct b4ns_config *config);

/*
 * Reserves host ports now, all or none. ports is a comma-separated list of
 * [IP:]HOST[-LAST]:CONTAINER[-LAST][/tcp|/udp]. Fails with -EINVAL for bad text.
 */
int b4ns_config_publish(struct b4ns_config *config, const char *ports);
/* A switched listener keeps its host port taken until it is closed, but callers are reset. */
int b4ns_config_unpublish(struct b4ns_config *config, const char *ports);
/*
 * Reads back this config's own ports. Returns 0 for TCP, IPPROTO_UDP, or -ENOENT past the last.
 * "Any address" is AF_INET6's.
 */
int b4ns_config_get_port(const struct b4ns_config *config, size_t index,
			 struct sockaddr_storage *host, uint16_t *container_port);
/* Never switches connections to these subnets: a comma-separated list of CIDRs. */
int b4ns_config_ignore(struct b4ns_config *config, const char *subnets);
/* Leaves ports to someone else. Set it first: later ports are checked, but not reserved. */
void b4ns_config_set_ignore_bind(struct b4ns_config *config, bool ignore);
void b4ns_config_set_strict(struct b4ns_config *config, enum b4ns_strict strict);
/* With switching off, sockets stay in the container and published ports are relayed. */
void b4ns_config_set_switching(struct b4ns_config *config, bool on);
/* Any setting from text: those above, and the rest that bypass4netns(1) has under SETTINGS. */
int b4ns_config_set(struct b4ns_config *config, const char *key, const char *value);
/*
 * Puts these in the place of all the config's own settings, or fails and changes nothing. settings
 * is keys and values in turn, then NULL. On failure, *failed is the number of the pair, from 0.
 */
int b4ns_config_replace(struct b4ns_config *config, const char *const *settings, size_t *failed);
/* Withdraws these ports, if published, and adds these settings; or fails and changes nothing. */
int b4ns_config_update(struct b4ns_config *config, const char *withdrawn,
		       const char *const *settings, size_t *failed);
typedef void (*b4ns_port_fn)(const char *port, void *data);
/* Visits each single port of the text, in one spelling for each value. Reserves nothing. */
int b4ns_config_parse_ports(struct b4ns_config *config, const char *ports, b4ns_port_fn visit,
			    void *data);
/* parent may be NULL. Fails with -ELOOP if it descends from config. */
int b4ns_config_set_parent(struct b4ns_config *config, struct b4ns_config *parent);

/* ---- Containers ---- */

/* The caller receives notifications itself, and passes them to b4ns_container_handle_request(). */
#define B4NS_ATTACH_MANUAL 1U

/*
 * Supervises the processes under a seccomp filter. notify_fd is duplicated. pid is a process in
 * the container's network namespace; with 0, the first to make a trapped call stands in. The
 * library detaches the container when its last process is gone. container may be NULL;
 * otherwise it receives a reference.
 */
int b4ns_container_attach(struct b4ns_context *context, struct b4ns_config *config, int notify_fd,
			  pid_t pid, unsigned int flags, struct b4ns_container **container);
/* Adds another filter of the same container, as a runtime's exec makes. fd is duplicated. */
int b4ns_container_add_notify_fd(struct b4ns_container *container, int notify_fd);
/* Returns 1 if the library answers the request, now or later, and 0 if it is not one of ours. */
int b4ns_container_handle_request(struct b4ns_container *container, int notify_fd,
				  const struct seccomp_notif *request);
/* Not from within a callback. */
void b4ns_container_detach(struct b4ns_container *container);
struct b4ns_container *b4ns_container_ref(struct b4ns_container *container);
void b4ns_container_unref(struct b4ns_container *container);

/* For logs and look-ups; at most 255 bytes are kept. */
void b4ns_container_set_name(struct b4ns_container *container, const char *name);
const char *b4ns_container_get_name(const struct b4ns_container *container);
bool b4ns_container_is_attached(const struct b4ns_container *container);
/* Whether the process is in the container's network namespace. */
bool b4ns_container_has_process(const struct b4ns_container *container, pid_t pid);
/* Borrowed; NULL once the container is detached. */
struct b4ns_config *b4ns_container_get_config(const struct b4ns_container *container);

enum b4ns_port_state {
	B4NS_PORT_IDLE, /* reserved, and nothing listens */
	B4NS_PORT_SWITCHED,
	B4NS_PORT_RELAYED,
	B4NS_PORT_TAKEN, /* by another container of a shared config */
};

/*
 * The published ports that apply to the container. Returns an enum b4ns_port_state, or -ENOENT
 * past the last. protocol is IPPROTO_TCP or IPPROTO_UDP.
 */
int b4ns_container_get_port(struct b4ns_container *container, size_t index,
			    struct sockaddr_storage *host, uint16_t *container_port, int *protocol);
/*
 * The TCP listeners that face the container's network and are not switched. Returns the enum
 * b4ns_reason, or -ENOENT past the last.
 */
int b4ns_container_get_slow_listener(struct b4ns_container *container, size_t index,
				     struct sockaddr_storage *address);

/* ---- Address rewriting ---- */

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
};

/* A phrase for people, or NULL past the last reason. */
const char *b4ns_reason_describe(enum b4ns_reason reason);

/* Sees the verdict on each TCP connect, and may change it. Must not wait. */
typedef void (*b4ns_policy_fn)(struct b4ns_container *container, struct b4ns_verdict *verdict,
			       void *data);
void b4ns_config_set_policy(struct b4ns_config *config, b4ns_policy_fn policy, void *data);

/* What a connect to this address would get now, before the policy callback. */
int b4ns_container_get_verdict(struct b4ns_container *container, const struct sockaddr *destination,
			       socklen_t length, struct b4ns_verdict **verdict);
void b4ns_verdict_free(struct b4ns_verdict *verdict);

enum b4ns_action b4ns_verdict_get_action(const struct b4ns_verdict *verdict);
enum b4ns_reason b4ns_verdict_get_reason(const struct b4ns_verdict *verdict);
/* These return the address's length. IPv4-mapped addresses come as AF_INET. */
socklen_t b4ns_verdict_get_destination(const struct b4ns_verdict *verdict,
				       struct sockaddr_storage *address);
socklen_t b4ns_verdict_get_target(const struct b4ns_verdict *verdict,
				  struct sockaddr_storage *address);

void b4ns_verdict_keep(struct b4ns_verdict *verdict);
/* error is a positive errno. */
void b4ns_verdict_refuse(struct b4ns_verdict *verdict, int error);
/* target is a host address. The program goes on seeing the address that it dialled. */
int b4ns_verdict_redirect(struct b4ns_verdict *verdict, const struct sockaddr *target,
			  socklen_t length);
/* Takes ownership of fd, a connected stream socket of any family. */
void b4ns_verdict_supply(struct b4ns_verdict *verdict, int fd);

/* ---- Socket tracking ---- */

enum b4ns_socket_kind {
	B4NS_SOCKET_OUTBOUND,
	B4NS_SOCKET_LISTENER,
	B4NS_SOCKET_ACCEPTED,
};

enum b4ns_name {
	B4NS_NAME_VIRTUAL_LOCAL, /* what the program sees */
	B4NS_NAME_VIRTUAL_PEER,
	B4NS_NAME_REAL_LOCAL, /* what the host sees */
	B4NS_NAME_REAL_PEER,
};

/* The socket is a snapshot that lasts for the callback. */
typedef void (*b4ns_socket_fn)(const struct b4ns_socket *socket, void *data);

/* Visits each switched socket once, and returns their number. Reads every process's table. */
int b4ns_container_list_sockets(struct b4ns_container *container, b4ns_socket_fn visit, void *data);
/* Visits descriptor fd of process pid; -ENOENT if that socket is not switched. */
int b4ns_container_lookup_socket(struct b4ns_container *container, pid_t pid, int fd,
				 b4ns_socket_fn visit, void *data);

enum b4ns_socket_kind b4ns_socket_get_kind(const struct b4ns_socket *socket);
uint64_t b4ns_socket_get_cookie(const struct b4ns_socket *socket);
/* Returns the address's length, or 0 if the socket has no such name. */
socklen_t b4ns_socket_get_name(const struct b4ns_socket *socket, enum b4ns_name name,
			       struct sockaddr_storage *address);

/* IPPROTO_TCP, IPPROTO_MPTCP or IPPROTO_UDP; 0 for a supplied socket of another family. */
int b4ns_socket_get_protocol(const struct b4ns_socket *socket);
/* What the peer has acknowledged, and what has arrived. False where the kernel does not count. */
bool b4ns_socket_get_bytes(const struct b4ns_socket *socket, uint64_t *sent, uint64_t *received);

enum b4ns_counter {
	B4NS_COUNTER_CALLS,
	B4NS_COUNTER_CONNECTS,	/* switched */
	B4NS_COUNTER_LISTENERS, /* switched */
	B4NS_COUNTER_RELAYS,
	B4NS_COUNTER_REFUSED,
};

uint64_t b4ns_container_get_counter(const struct b4ns_container *container,
				    enum b4ns_counter counter);
uint64_t b4ns_container_get_kept(const struct b4ns_container *container, enum b4ns_reason reason);

enum b4ns_event_type {
	B4NS_EVENT_SWITCHED,
	B4NS_EVENT_KEPT,
	B4NS_EVENT_DETACHED,
};

/* The event lasts for the callback. Ignore types that you do not know. */
typedef void (*b4ns_event_fn)(const struct b4ns_event *event, void *data);
void b4ns_context_set_event_handler(struct b4ns_context *context, b4ns_event_fn handler,
				    void *data);

enum b4ns_event_type b4ns_event_get_type(const struct b4ns_event *event);
struct b4ns_container *b4ns_event_get_container(const struct b4ns_event *event);
/* NULL unless the type is SWITCHED. */
const struct b4ns_socket *b4ns_event_get_socket(const struct b4ns_event *event);
enum b4ns_reason b4ns_event_get_reason(const struct b4ns_event *event);

/* ---- Other nodes ---- */

/* Shares the context's published ports with other nodes through etcd. Free it before the context.
 */
struct b4ns_cluster *b4ns_cluster_new(struct b4ns_context *context);
void b4ns_cluster_free(struct b4ns_cluster *cluster);
/* The keys are the daemon's flags that begin with "multinode-". Fails with -EINVAL for bad text. */
int b4ns_cluster_set(struct b4ns_cluster *cluster, const char *key, const char *value);
/*
 * Loads the etcd module, and from then on keeps in touch while the context is dispatched. Fails
 * with -EBUSY while another cluster of the context has been started.
 */
int b4ns_cluster_start(struct b4ns_cluster *cluster);
/* One line about the last failure of the two above. */
const char *b4ns_cluster_get_error(const struct b4ns_cluster *cluster);

/* ---- Option replay ---- */

typedef void (*b4ns_option_fn)(const char *option, int error, void *data);

/*
 * Sets on the new socket `to` each option in which `from` differs from a new socket of its kind.
 * Returns how many could not be copied, after reporting each to missed, which may be NULL.
 */
int b4ns_options_copy(int from, int to, b4ns_option_fn missed, void *data);

/* ---- The trapped calls ---- */

/* Traps that slow every program, and so are only for those that need them. These are bits. */
enum b4ns_traps {
	B4NS_TRAPS_BASIC = 0,
	B4NS_TRAPS_SENDS = 1,	    /* for udp=all and standalone */
	B4NS_TRAPS_TCP_OPTIONS = 2, /* so that a supplied socket of another family passes for TCP */
};

/* The levels that the config's settings need. */
unsigned int b4ns_config_get_traps(const struct b4ns_config *config);

/* NULL past the last. Rows for one call are adjacent. */
const struct b4ns_trap *b4ns_trap_get(size_t index);
/* Leave a row out unless it is basic, or of a level that you want. */
enum b4ns_traps b4ns_trap_get_level(const struct b4ns_trap *trap);
const char *b4ns_trap_get_syscall(const struct b4ns_trap *trap);
/* 0 if the call is to be notified; otherwise the errno that the filter must give. */
int b4ns_trap_get_errno(const struct b4ns_trap *trap);
/* A row applies if (args[*argument] & *mask) == *value for each index. False past the last. */
bool b4ns_trap_get_condition(const struct b4ns_trap *trap, size_t index, unsigned int *argument,
			     uint64_t *mask, uint64_t *value);
/* If this is true, the row is needed only where args[*argument] >= *minimum as well. */
bool b4ns_trap_get_minimum(const struct b4ns_trap *trap, unsigned int *argument, uint64_t *minimum);

/*
 * Puts the calling thread under a filter that has our traps and allows all else, and returns its
 * notify descriptor. Sets no_new_privs unless the thread has CAP_SYS_ADMIN.
 */
int b4ns_filter_load(void);
/* With more levels. Under B4NS_TRAPS_SENDS, sendmsg cannot pass the descriptor on. */
int b4ns_filter_load_with(unsigned int levels);

/* ---- Outliving the process ---- */

/* Asks that a copy of fd be held under name or, if fd is -1, that it be closed. */
typedef void (*b4ns_store_fn)(const char *name, int fd, void *data);

/* Passes all that the context has now to store, and from then on each change. */
void b4ns_context_set_store(struct b4ns_context *context, b4ns_store_fn store, void *data);
/* Gives a new context one stored descriptor, with ownership. Do so before publishing ports. */
void b4ns_context_restore(struct b4ns_context *context, const char *name, int fd);
/*
 * Attaches the restored containers again, their own settings on top of config, and answers the
 * calls that were left waiting. Returns their number.
 */
int b4ns_context_resume(struct b4ns_context *context, struct b4ns_config *config);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
