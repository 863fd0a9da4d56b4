#pragma once

#include <glib.h>

#include "bypass4netns.h"
#include "policy/address.h"

enum { FIRST_EPHEMERAL = 32768, LAST_EPHEMERAL = 60999 };

struct pin {
	int family, protocol;
	int ifindex; /* 0 for none */
};

/* A socket like the last one taken, made while no thread was waiting for us. */
struct spare {
	struct pin pin;
	bool wanted;
	int fd;
	uint64_t cookie;
	gint64 expires;
};

/* A new host socket with this pin, or a negative errno. */
int pin_make(struct pin pin);
/* The same, from the spare where that is alike. */
int pin_take(struct spare *spare, struct pin pin, uint64_t *cookie);
void pin_restock(struct spare *spare);
/* Makes sure that the pin cannot be moved. For when the options have been set. */
int pin_secure(int fd, int family);
/* Gives a socket that is to reach a container's switched listener a fitting source address. */
int pin_source(struct b4ns_context *context, int fd, int family, const struct address *target,
	       bool from_loopback);
