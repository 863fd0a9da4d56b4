#pragma once

#include "model/container.h"

/* Ends each switched connection that the container's network would no longer carry. */
void disconnect_cut_off(struct b4ns_container *container);
