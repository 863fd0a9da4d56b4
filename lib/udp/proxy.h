#pragma once

#include "model/container.h"
#include "sockets/inspect.h"

struct proxies;

struct proxies *proxies_new(struct b4ns_container *container);
void proxies_free(struct proxies *proxies);
/* They are made and freed with the proxies. */
struct guards *proxies_get_guards(const struct proxies *proxies);

/* Takes *fd, a host socket, and passes on what it has received. With stays, it is the proxy. */
void proxies_add(struct proxies *proxies, const struct sock *inside, int *fd, bool stays);
/* The socket's proxy, which is borrowed; or a negative errno. */
int proxies_get(struct proxies *proxies, const struct sock *inside, bool may_make);
