#pragma once

#include "model/container.h"
#include "policy/rules.h"

/* A container's deny rules, as they apply to it now. */
struct enforcement *enforcement_new(struct b4ns_container *container);
void enforcement_free(struct enforcement *enforcement);

/* Works them out anew, and gives them to the kernel if they have changed. */
void enforce_update(struct b4ns_container *container);
/* The same, for a container that has just come or got new settings, and may be silent. */
void enforce_begin(struct b4ns_container *container);
/* For a call that may come before a packet. The first one settles who the name servers are. */
void enforce_note_call(struct b4ns_container *container, pid_t tid);

/* Whether there are any. */
bool enforce_has_rules(const struct b4ns_container *container);
/* Whether the kernel has them. */
bool enforce_is_in_kernel(const struct b4ns_container *container);
/* The rule that denies this destination, or NULL. It lasts until the next update. */
const struct rule *enforce_find_denial(struct b4ns_container *container,
				       const struct address *destination);
/*
 * Lets a TCP socket of the container's connect to a service's back end, even if the rules deny
 * that. Pass the result to the second function as soon as the connect has begun.
 */
int enforce_begin_exemption(struct b4ns_container *container, int fd,
			    const struct address *backend);
void enforce_end_exemption(int fd, int begun);
