#pragma once

#include <glib.h>
#include <stdbool.h>

/* Longer strings are cut to this, which leaves base64 whole. */
enum { ANSWER_MAX_STRING = 16384 };

/* A key that a range found or that a watch saw change. Both strings end in an extra NUL. */
struct etcd_record {
	const char *key;
	size_t key_length;
	const char *value; /* NULL if the key was deleted */
	size_t value_length;
	gint64 lease;
};

/* Returns NULL, or a reason to stop reading. */
typedef const char *(*record_fn)(const struct etcd_record *record, void *data);

/* An answer, or the latest of a stream of them. Starts zeroed, but for the first two fields. */
struct answer {
	record_fn take; /* may be NULL */
	void *data;

	/* What we use of it. Numbers that are absent are 0. */
	bool has_come;
	char *error; /* NULL, or printable */
	char *token; /* NULL, or fit for a header */
	gint64 code; /* of the error, as gRPC numbers them */
	gint64 lease, ttl;

	struct scanner *scanner;
};

/* Takes the next piece of the text, and passes on its records. Does nothing after an error. */
void answer_feed(struct answer *answer, const char *bytes, size_t length);
/* Only the first error counts. problem may be NULL. */
void answer_fail(struct answer *answer, const char *problem);
void answer_clear(struct answer *answer);

/* Returns a new string that is short, and safe in a log. */
char *printable(const char *text, size_t length);
