#pragma once

#include <glib.h>

#include "bypass4netns.h"
#include "policy/address.h"

/* What is to become of one connection. */
struct b4ns_verdict {
	struct b4ns_container *container;
	enum b4ns_action action;
	enum b4ns_reason reason;
	struct address destination; /* what was dialled */
	struct address ordinary;    /* where a socket of the container's is to go instead */
	struct address target;	    /* and where a host socket is */
	struct in6_addr source;	    /* what the container would send from */
	bool udp;
	bool inside;	/* the target is the container's own switched listener */
	bool sibling;	/* or that of another container of ours */
	bool exclusive; /* the ordinary network is no alternative */
	bool harmless;	/* the supplied socket can never be connected elsewhere on the host */
	struct rewrite
		*rewrite; /* a service or redirect that has yet to be followed; a reference */
	int error;
	const struct rule *denial; /* that has refused it, or NULL */
	int supplied;
};

#define VERDICT_INIT           \
	{                      \
		.supplied = -1 \
	}

/* To dial "any address" is to dial loopback. */
struct address verdict_as_meant(const struct address *dialled);
/* Forgets what has been decided. */
void verdict_overrule(struct b4ns_verdict *verdict, enum b4ns_action action);
void verdict_clear(struct b4ns_verdict *verdict);

typedef struct b4ns_verdict verdict_t;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(verdict_t, verdict_clear)
