#pragma once

#include <glib.h>

#include "bypass4netns.h"
#include "policy/address.h"

struct b4ns_verdict {
	struct b4ns_container *container;
	enum b4ns_action action;
	enum b4ns_reason reason;
	struct address destination; /* what was dialled */
	struct address ordinary;    /* where a socket of the container's is to go instead */
	struct address target;	    /* and where a host socket is */
	struct in6_addr source;	    /* what the container would send from */
	int ifindex;		    /* the pin; 0 if the target is on the host's loopback */
	bool udp;
	bool inside;	/* the target is the container's own switched listener */
	bool sibling;	/* or that of another container of ours */
	bool exclusive; /* the ordinary network is no alternative */
	bool harmless;	/* the supplied socket can never be connected elsewhere on the host */
	struct rewrite *rewrite; /* a service or redirect that has yet to be followed */
	int error;
	int supplied;
};

/* For a service, the caller has yet to aim at a back end. */
void verdict_init(struct b4ns_verdict *verdict, struct b4ns_container *container,
		  const struct address *destination, bool udp);
/* By the destination rules alone. */
bool verdict_is_denied(struct b4ns_container *container, const struct address *destination);
/* Decides as if the program had dialled this address. */
void verdict_aim(struct b4ns_verdict *verdict, const struct address *address);
/* Lets the policy callback have its say. */
void verdict_consult(struct b4ns_verdict *verdict);
void verdict_clear(struct b4ns_verdict *verdict);

typedef struct b4ns_verdict verdict_t;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(verdict_t, verdict_clear)
