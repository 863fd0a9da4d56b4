#pragma once

#include <glib.h>

#include "policy/address.h"

enum { MAX_BACKENDS = 64 };

/* What stands behind an address: a service's back ends, or a UNIX socket. Counts references. */
struct rewrite {
	struct address from;
	char *path;		   /* of a redirect; "@NAME" is abstract */
	_Atomic unsigned int next; /* the back end to try first next time */
	unsigned int count;
	struct address backends[];
};

/* These return NULL and set *rewrite, or return what is wrong. */
const char *rewrite_parse_service(const char *text, struct rewrite **rewrite);
const char *rewrite_parse_backends(const struct address *from, const char *text,
				   struct rewrite **rewrite);
const char *rewrite_parse_redirect(const char *text, struct rewrite **rewrite);
/* Returns a new string. */
char *rewrite_format(const struct rewrite *rewrite);

struct rewrite *rewrite_ref(struct rewrite *rewrite);
void rewrite_unref(struct rewrite *rewrite);

typedef struct rewrite rewrite_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(rewrite_t, rewrite_unref)

/* A set of rewrites, which it owns, to be looked up by struct address. */
GHashTable *rewrites_new(void);
