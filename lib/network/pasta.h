#pragma once

#include <stdbool.h>

/* Whether some pasta on this machine has its gateway's address stand for the host. */
bool pasta_may_map_gateway(void);
