#pragma once

#include "daemon.h"

struct ending;

struct ending *ending_new(const struct daemon *daemon);
void ending_free(struct ending *ending);
/* Whether the daemon is to exit once it has no container. */
bool ending_is_due(const struct ending *ending);
