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
/* Has our UDP socket drop such datagrams, which would otherwise go round for ever. */
void steer_drop_exempt(int fd);
