#pragma once

#include <glib.h>
#include <stdbool.h>

/* Divides an SO_REUSEPORT group's traffic between the program's sockets and one of ours. */
struct steering {
	unsigned int ours;   /* its index in the group */
	unsigned int theirs; /* how many the program has */
	bool takes_all;	     /* or else only callers from the host's loopback */
	/* If set, also those that these struct source_rule would answer from another address. */
	const GArray *sources;
};

int steer_attach(int fd, const struct steering *steering);
/* What this socket sends on the host always goes to one of the program's sockets. */
void steer_exempt(int fd);
/*
 * It comes to ours all the same if the program has none listening, and would then go round for
 * ever. After this, a UDP socket drops such datagrams, and a TCP listener can tell such clients.
 */
void steer_recognize_exempt(int fd, bool udp);
bool steer_is_exempt(int fd);
