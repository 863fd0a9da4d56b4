#pragma once

#include <glib.h>
#include <sys/uio.h>

#include "policy/address.h"

enum { DATAGRAM_BATCH = 32 };

/* What all of a container's UDP relays share. It starts as zeroes. */
struct datagrams {
	char *buffer;
	unsigned int flows;
};

struct datagram {
	struct iovec data; /* in the container's buffer, until the next batch is received */
	struct address peer;
	struct in6_addr local; /* where it arrived, if the socket says so; else :: */
};

union datagram_control {
	struct cmsghdr header;
	char room[256];
};

/* Returns how many there were. */
size_t datagrams_receive(struct datagrams *shared, int fd, struct datagram batch[DATAGRAM_BATCH]);
/* To the socket's own peer if to is NULL. What does not fit into its buffer is lost. */
void datagrams_send(int fd, int family, struct datagram *batch, size_t count,
		    const struct address *to, const struct in6_addr *from);
void datagram_set_source(struct msghdr *message, union datagram_control *control, int family,
			 const struct in6_addr *source);
/* Undoes those of the program's options that would get in our way. */
void datagrams_make_plain(int fd);
