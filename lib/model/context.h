#pragma once

#include <glib.h>

#include "bypass4netns.h"
#include "sys/lock.h"

/*
 * What all containers of one supervisor share. Containers may be served from threads of their own,
 * so each part has its own lock, which is held briefly and never while a container's is awaited.
 */
struct b4ns_context {
	/* Only for the embedder's main thread. */
	struct loop *loop;
	GPtrArray *containers;
	GPtrArray *leaving; /* detached, but their threads have not let go yet */
	struct timer *retry;
	bool has_detached;
	bool is_leaving; /* what has been stored must stay as it is, for the next supervisor */

	/* Facts about the host. */
	uint64_t netns_cookie;
	uint64_t socket_device; /* of the file system that all sockets are in */
	int epoll_mount;

	pthread_rwlock_t configs_lock; /* see config.h */
	struct port_table *ports;
	struct store *store; /* sys/ */
	struct numbers *numbers;
	struct rescue *rescue;
	struct closes *closes;
	struct diag *diag;     /* the host's */
	struct routes *routes; /* network/: the host's */
	struct legacy_looks *legacy_looks;
	struct traffic *traffic; /* traffic/ */
	struct seal *seal;	 /* sockets/ */
	struct baselines *baselines;
	_Atomic int client_fds;	     /* ports/: what all containers' clients take */
	struct directory *directory; /* peers/ */
	struct overlay *overlay;     /* overlay/ */

	/* The embedder's. */
	int alarm_signal;
	pthread_mutex_t log_lock; /* also for the containers' names */
	_Atomic enum b4ns_log_level log_level;
	_Atomic b4ns_log_fn log;
	void *log_data;
	b4ns_container_log_fn container_log;
	void *container_log_data;
	b4ns_event_fn event_handler;
	void *event_data;
	_Atomic b4ns_connection_fn connection_handler; /* is called under log_lock */
	void *connection_data;
};

void context_log(const struct b4ns_context *context, enum b4ns_log_level level, const char *format,
		 ...) G_GNUC_PRINTF(3, 4);

static inline bool context_logs(const struct b4ns_context *context, enum b4ns_log_level level)
{
	return context->log && level <= context->log_level;
}
