#pragma once

#include <stdbool.h>

/* Gives up for good what the worker does not need. Exits on failure. */
void sandbox_enter(bool with_cluster);
