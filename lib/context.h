#pragma once

#include <glib.h>

#include "bypass4netns.h"
#include "switch/pin.h"

struct b4ns_context {
	struct loop *loop;
	struct store *store;
	struct routes *routes; /* the host's */
	int diag;
	struct directory *directory;
	GPtrArray *engines; /* see network/engine.h */
	GArray *resolvers;  /* struct in6_addr: the host's */
	gint64 resolvers_read;
	char *datagrams; /* see peers/datagrams.c */
	struct baselines *baselines;
	struct spare spare;
	uint64_t netns_cookie;
	uint64_t socket_device; /* of the file system that all sockets are in */
	int probe; /* an epoll set that tells whether a socket outlives our reference */
	int epoll_mount;
	GPtrArray *containers;
	GHashTable *call_kinds; /* ABI and number -> enum call_kind */

	enum b4ns_log_level log_level;
	b4ns_log_fn log;
	void *log_data;
	b4ns_event_fn event_handler;
	void *event_data;
};

struct b4ns_container *context_find_container(const struct b4ns_context *context, const char *key);
void context_log(const struct b4ns_context *context, enum b4ns_log_level level, const char *format,
		 ...) G_GNUC_PRINTF(3, 4);

static inline bool context_logs(const struct b4ns_context *context, enum b4ns_log_level level)
{
	return context->log && level <= context->log_level;
}
