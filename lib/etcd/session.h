#pragma once

#include "etcd/http.h"
#include "policy/address.h"

struct etcd_settings {
	GPtrArray *endpoints; /* each SCHEME://HOST[:PORT] */
	struct in6_addr host;
	char *files[ETCD_FILE_COUNT];
	char *user, *password;
};

/* Call http_load() first. The settings must outlive the session. Returns NULL on failure. */
struct session *session_new(struct b4ns_context *context, const struct etcd_settings *settings);
/* Waits up to a second to withdraw this node's records. */
void session_free(struct session *session);
