#pragma once

#include "bypass4netns.h"
#include "switch/sock.h"

void event_switched(struct b4ns_container *container, const struct sock *sock,
		    enum b4ns_counter counter);
/* what is "a connection to" or the like; address may be NULL. */
void event_kept(struct b4ns_container *container, enum b4ns_reason reason, const char *what,
		const struct address *address);
void event_detached(struct b4ns_container *container);
