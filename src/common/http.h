#pragma once

#include "json.h"

/* Starts zeroed. */
struct http_request {
	char *method, *path; /* the path is still escaped, and has no query */
	size_t body_start;   /* 0 until the head is complete */
	size_t body_length;
	bool wants_continue;
};

/*
 * Goes on through text, which grows between calls. Returns 0 if more is needed, 200 once the
 * request is whole, or else the status to refuse it with, and then sets *problem.
 */
int http_scan(struct http_request *request, const char *text, size_t length, const char **problem);
void http_request_clear(struct http_request *request);

/* A head that lacks only its empty line. The connection is closed after the response. */
GString *http_begin_response(int status, const char *type);
/* A whole response. */
GString *http_respond_as(int status, const char *type, const char *text);
GString *http_respond(int status, const char *json);
/* The same for a tree, in which any text may stand: it is made valid and harmless to a terminal. */
GString *http_respond_with(int status, JsonNode *answer);
/* The same with {"message": ...}. */
GString *http_refuse(int status, const char *message);
