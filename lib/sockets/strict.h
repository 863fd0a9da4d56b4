#pragma once

#include "model/container.h"

/* Whether the container holds, or may be given, something that a raced connect could misuse. */
bool container_is_strict(const struct b4ns_container *container);
