#pragma once

#include "model/container.h"

struct probes;

/* Does something listen on this address, and do the network's rules let the container reach it? */
struct question {
	struct address address;
	bool from_host;
	struct diag *witness; /* unless NULL, the namespace where the SYN must arrive */
};

enum answer {
	ANSWER_PENDING,
	ANSWER_OPEN,
	ANSWER_SHUT,
	ANSWER_DOUBTFUL, /* pending, and shut the last time */
};

struct probes *probes_new(struct b4ns_container *container);
void probes_free(struct probes *probes);

/* Gives the last answer, if that is open or shut since the time given; or else asks anew. */
enum answer probes_ask(struct probes *probes, const struct question *question, gint64 open_since,
		       gint64 shut_since);
/* Whether the answer is open, and fresh. While this is being called, the answer is kept fresh. */
bool probes_vouch(struct probes *probes, const struct question *question);
/* A new descriptor that is writable when a pending question should be asked again; or an errno. */
int probes_open_wait(struct probes *probes, const struct question *question);
