#pragma once

#include "daemon.h"

struct server;

/* Accepts from each socket that is, or comes to be, in daemon->listeners. Exits on failure. */
struct server *server_new(struct daemon *daemon);
void server_free(struct server *server);
/* Call server_dispatch() when this is readable. */
int server_get_fd(const struct server *server);
void server_dispatch(struct server *server);
