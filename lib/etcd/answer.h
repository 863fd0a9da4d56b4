#pragma once

#include <glib.h>
#include <stdbool.h>

/* Longer strings are cut to this, which leaves base64 whole. */
enum { ANSWER_MAX_STRING = 16384 };

/* A key that a range found or that a watch saw change. Both strings end in an extra NUL. */
struct record {
	const char *key;
	size_t key_length;
	const char *value; /* NULL if the key was deleted */
	size_t value_length;
	gint64 lease;
};

/* The kind of an error. The HTTP status does not tell it, since each gateway has its own mapping.
 */
enum grpc_code {
	GRPC_NONE = 0,
	GRPC_INVALID_ARGUMENT = 3,
	GRPC_NOT_FOUND = 5,
	GRPC_PERMISSION_DENIED = 7,
	GRPC_RESOURCE_EXHAUSTED = 8,
	GRPC_FAILED_PRECONDITION = 9,
	GRPC_UNAUTHENTICATED = 16,
};

/* What we use of any answer. Numbers that are absent are 0. */
struct answer {
	const char *error; /* NULL, or printable */
	const char *token; /* NULL, or fit for a header */
	gint64 code;	   /* of the error: an enum grpc_code, or another of gRPC's */
	gint64 lease, ttl;
	bool more, created;
};

/* Their arguments last for the call. They return NULL, or a reason to stop reading. */
struct reader_calls {
	const char *(*record)(const struct record *record, void *data); /* may be NULL */
	const char *(*answer)(const struct answer *answer, void *data); /* after its records */
};

struct reader *reader_new(const struct reader_calls *calls, void *data);
void reader_free(struct reader *reader);
/* Takes the next piece of a stream of answers. Returns NULL, or why it can take no more. */
const char *reader_feed(struct reader *reader, const char *bytes, size_t length);

/* Returns a new string that is short, and safe in a log. */
char *printable(const char *text, size_t length);
