/* What the core library and the etcd module know of each other. Neither links the other. */
#pragma once

#include <glib.h>

#include "peers/directory.h"
#include "sys/loop.h"

#define MODULE_SYMBOL "b4ns_etcd_module"
/* Count up with any change to this file. */
#define MODULE_VERSION B4NS_VERSION "/1"

enum etcd_file { ETCD_CACERT, ETCD_CERT, ETCD_KEY, ETCD_FILE_COUNT };

struct etcd_settings {
	GPtrArray *endpoints; /* each SCHEME://HOST[:PORT] */
	struct in6_addr host;
	char *files[ETCD_FILE_COUNT];
	char *user, *password;
};

/* The library's inner names are hidden, so the module calls them through this. */
struct core {
	struct b4ns_context *context;
	struct loop *loop;
	struct directory *directory;

	void (*log)(const struct b4ns_context *context, enum b4ns_log_level level,
		    const char *format, ...) G_GNUC_PRINTF(3, 4);
	typeof(watch_new) *watch_new;
	typeof(watch_free) *watch_free;
	typeof(timer_start) *timer_start;
	typeof(timer_cancel) *timer_cancel;
	typeof(directory_watch) *directory_watch;
	typeof(directory_put_remote) *directory_put_remote;
	typeof(directory_put_service) *directory_put_service;
	typeof(directory_forget_remote) *directory_forget_remote;
};

struct etcd_module {
	const char *version; /* stays first */
	/* Both arguments outlive the session. Returns NULL on failure. */
	struct session *(*start)(const struct core *core, const struct etcd_settings *settings);
	void (*stop)(struct session *session);
};
