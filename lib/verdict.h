#pragma once

#include <glib.h>

#include "bypass4netns.h"
#include "policy/address.h"

struct b4ns_verdict {
	struct b4ns_container *container;
	enum b4ns_action action;
	enum b4ns_reason reason;
	struct address destination;
	struct address target;
	struct in6_addr source; /* what the container would send from */
	int ifindex;		/* the pin; 0 if the target is on the host's loopback */
	bool inside;		/* the target is the container's own switched listener */
	int error;
	int supplied;
};

void verdict_init(struct b4ns_verdict *verdict, struct b4ns_container *container,
		  const struct address *destination);
/* Lets the policy callback have its say. */
void verdict_consult(struct b4ns_verdict *verdict);
void verdict_clear(struct b4ns_verdict *verdict);

typedef struct b4ns_verdict verdict_t;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(verdict_t, verdict_clear)
