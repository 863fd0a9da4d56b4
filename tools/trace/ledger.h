#pragma once

#include <glib.h>

#include "bypass4netns.h"

enum call_class {
	CLASS_CREATION,
	CLASS_CONFIGURATION,
	CLASS_CONNECTION,
	CLASS_STATUS,
	CLASS_DERIVATION,
	CLASS_COMMUNICATION,
	CLASS_CLOSE,
};

enum role {
	ROLE_UNCONNECTED,
	ROLE_OUTBOUND,
	ROLE_LISTENER,
	ROLE_ACCEPTED,
	ROLE_PAIR,
	ROLE_INHERITED
};

/* All of a socket's calls that have one name and one detail. */
struct step {
	enum call_class group;
	const char *call, *detail; /* detail may be NULL */
	guint64 count, traps, bytes, failures;
	int error; /* of the last failure */
};

/* One socket, as the program has it: the same before and after a switch, and in every process. */
struct life {
	guint number;
	const char *protocol, *program;
	enum role role;
	bool switched, refused;
	enum b4ns_reason reason; /* if the library has kept it */
	GPtrArray *steps;	 /* in the order of their first calls */
	GArray *holders;	 /* of pid_t, its maker first */
};

struct ledger {
	GPtrArray *lives;
	GHashTable *by_inode;
	guint64 other_traps; /* of calls that were not about a socket */
};

struct ledger *ledger_new(void);
void ledger_free(struct ledger *ledger);
struct life *ledger_begin_life(struct ledger *ledger, const char *protocol, const char *program);
struct life *ledger_find(const struct ledger *ledger, guint64 inode);
/* Does nothing if the inode is known already. */
void ledger_link(struct ledger *ledger, guint64 inode, struct life *life);

/* Counts one call. detail may be NULL. */
struct step *life_add_call(struct life *life, enum call_class group, const char *call,
			   const char *detail);
/* Returns whether the process is new to the socket. */
bool life_add_holder(struct life *life, pid_t pid);
guint64 life_count_traps(const struct life *life);
/* Why the socket stays in the container, or NULL if it is switched. */
const char *life_explain(const struct life *life);

const char *class_name(enum call_class group);
const char *role_name(enum role role);
const char *error_name(int error);
