#pragma once

#include "ports/dial.h"
#include "ports/expose.h"
#include "ports/listener.h"
#include "ports/outside.h"

/* One of the group that takes this TCP address, if all that do are direct. */
const struct listener *publish_find_direct(const GPtrArray *group, const struct address *dialled);
/* Whether a switched listener of the container is on the mapping's host port. */
bool publish_is_held(struct b4ns_container *container, const struct mapping *mapping);

/* The host address for a caller inside the container, by what it dialled. */
bool publish_redirect(struct b4ns_container *container, const struct address *dialled,
		      struct address *target);
