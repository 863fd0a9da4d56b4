#pragma once

enum { SPARES_AT_ONCE = 8 };

/* Sockets of one kind, made by one helper. */
struct batch {
	int family, protocol;
	int count;
	int fds[SPARES_AT_ONCE];
};

/* All zero at first. */
struct spares {
	struct batch kinds[2][2]; /* by IPv6, by UDP */
};

/* A new non-blocking socket of this namespace, or a negative errno. */
int spares_take(struct spares *spares, int namespace, int family, int protocol);
void spares_clear(struct spares *spares);
