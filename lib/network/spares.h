#pragma once

#include "sys/label.h"

enum { SPARES_AT_ONCE = 8 };

/* Sockets of one kind, made by one helper. */
struct batch {
	int family, protocol;
	struct label label;
	int count;
	int fds[SPARES_AT_ONCE];
};

/* All zero at first. */
struct spares {
	struct batch kinds[8]; /* by IPv6, by UDP, and by whether they have a program's label */
};

/* A new non-blocking socket of this namespace, or a negative errno. */
int spares_take(struct spares *spares, int namespace, int family, int protocol);
/* The same for a program, as label_make_socket(). */
int spares_take_labelled(struct spares *spares, int namespace, const struct label *label,
			 int family, int protocol);
void spares_clear(struct spares *spares);
