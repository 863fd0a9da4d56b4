#pragma once

#include "bypass4netns.h"
#include "policy/address.h"

void event_report_switch(struct b4ns_container *container, const struct b4ns_socket *socket);
/* what is "a connection to" or the like; address may be NULL. */
void event_kept(struct b4ns_container *container, enum b4ns_reason reason, const char *what,
		const struct address *address);
void event_detached(struct b4ns_container *container);
