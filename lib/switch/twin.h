#pragma once

#include "container.h"
#include "switch/sock.h"

struct twins;

struct twins *twins_new(struct b4ns_container *container);
void twins_free(struct twins *twins);

/* Takes *fd, a host socket, and passes on what it has received. It stays as the twin if told to. */
void twins_add(struct twins *twins, const struct sock *inside, int *fd, bool stays);
/* The socket's twin, which is borrowed; or a negative errno. */
int twins_get(struct twins *twins, const struct sock *inside, bool may_make);
