#pragma once

#include "network/network.h"

enum { STAND_INS_AT_ONCE = 256 };

struct stand_ins {
	size_t count;
	int lowest_fd;
	struct stand_in {
		struct tuple names;
		int family;
		int fd; /* the result; negative if it could not be made */
	} each[STAND_INS_AT_ONCE];
};

/* Makes a socket for each that the container's kernel lists as an established connection. */
void stand_ins_make(const struct network *network, struct stand_ins *batch);
