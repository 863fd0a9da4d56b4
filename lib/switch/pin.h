#pragma once

#include "bypass4netns.h"
#include "policy/address.h"

int pin_socket(int fd, int family, int ifindex);
/* Gives a socket that is to reach a container's switched listener a fitting source address. */
int pin_source(struct b4ns_context *context, int fd, int family, const struct address *target,
	       bool from_loopback);
