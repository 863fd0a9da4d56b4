#pragma once

#include "etcd/answer.h"
#include "sys/loop.h"

enum etcd_file { ETCD_CACERT, ETCD_CERT, ETCD_KEY, ETCD_FILE_COUNT };

struct http_post {
	struct answer answer;
	bool has_ended; /* and then the answer has come, or has an error */

	/* The rest is for http.c. */
	struct http *http;
	void *easy;
	struct curl_slist *headers;
	GString *complaint; /* the body of an HTTP error, which need not be JSON */
	char curl_error[256];
};

/* Returns NULL, or why libcurl cannot be loaded. Nothing else here works without it. */
const char *http_load(void);
/* Calls progress whenever a post may have got further. Returns NULL on failure. */
struct http *http_new(struct loop *loop, char *const files[ETCD_FILE_COUNT], timer_fn progress,
		      void *data);
/* Free its posts first. */
void http_free(struct http *http);

/* token may be NULL. Nothing is sent until one of the next two is called. */
struct http_post *post_new(struct http *http, const char *url, const char *body, const char *token);
/* Calls nothing before it returns, and has no time limit. */
void post_start(struct http_post *post);
/* For when the loop no longer turns. */
void post_and_wait(struct http_post *post, long milliseconds);
void post_free(struct http_post *post);
