#pragma once

#include "etcd/answer.h"
#include "etcd/module.h"

struct post {
	const char *endpoint, *path, *body;
	const char *token; /* may be NULL */
};

struct request_calls {
	struct reader_calls read; /* either may be NULL; neither may start or free a request */
	/* problem is NULL after a good answer. code is as in struct answer. May free the request.
	 */
	void (*ended)(gint64 code, const char *problem, void *data);
};

/* Returns NULL on failure. Free its requests first. */
struct http *http_new(const struct core *core, const struct etcd_settings *settings);
void http_free(struct http *http);

/* Calls nothing before it returns, and has no time limit. Returns NULL on failure. */
struct request *request_new(struct http *http, const struct post *post,
			    const struct request_calls *calls, void *data);
void request_free(struct request *request);

/* For when the loop no longer turns. Waits that long at most, and ignores the answer. */
void http_post_and_wait(struct http *http, const struct post *post, long milliseconds);
