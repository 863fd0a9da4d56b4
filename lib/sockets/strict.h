#pragma once

#include "model/container.h"

/* Whether a raced connect could take one of its own sockets where it may not go. */
bool container_needs_us_to_refuse(const struct b4ns_container *container);
/* Whether the container holds, or may be given, something that a raced connect could misuse. */
bool container_is_strict(const struct b4ns_container *container);
/* The same for a raced send with MSG_FASTOPEN, which more sockets are open to. */
bool container_is_strict_for_sends(const struct b4ns_container *container);
/* Whether its TCP listeners are put on the host, which needs a seal that few kernels have. */
bool container_uses_host_listeners(const struct b4ns_container *container);
