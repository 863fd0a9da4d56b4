#pragma once

#include "network/routes.h"

/* Whether tc has put a qdisc on this link, or with 0 on any. True as well if we cannot tell. */
bool qdiscs_exist(struct routes *routes, int ifindex);
/* The lowest limit that a tbf qdisc or an htb class sets on this link, in bytes a second; or 0. */
uint32_t qdiscs_find_rate(struct routes *routes, int ifindex);
