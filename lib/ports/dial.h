#pragma once

#include "ports/table.h"

bool publish_reach(const struct listener *listener, int family, struct address *target);
int publish_bind_source(struct b4ns_container *container, int fd, int family,
			const struct address *target, bool from_loopback);
