#pragma once

#include <glib.h>
#include <stdbool.h>
#include <sys/types.h>

#include "sys/helper.h"

/* Descriptors through which a helper can become like a thread. */
struct credentials {
	int proc, root, cwd;
	int own, owner;		/* user namespaces: the thread's, and the container's */
	bool label_is_optional; /* only the socket's label decides the call */
};

/* Takes owner, which may be negative. Clear the credentials even if this fails. */
int credentials_open(struct credentials *credentials, pid_t tid, int owner);
void credentials_clear(struct credentials *credentials);

typedef struct credentials credentials_t;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(credentials_t, credentials_clear)

/*
 * Starts a helper that calls work(data) as the thread would. It has our memory as it is now, and
 * of our descriptors only those in keep. Returns NULL and sets errno on failure.
 */
struct helper *credentials_start_helper(const struct credentials *of, GArray *keep, helper_fn work,
					void *data);
