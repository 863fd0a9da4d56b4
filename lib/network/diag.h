#pragma once

#include "policy/address.h"

/* The cookie of the TCP connection, even a half-made one, with these ends and this pin or none; or
 * 0. */
uint64_t diag_find(int netlink, const struct address *local, const struct address *peer,
		   int ifindex);
