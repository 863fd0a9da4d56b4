#pragma once

#include "daemon.h"

/* Takes the last worker's unfinished hand-overs out of fds, before the library gets the rest. */
struct server *server_new(struct daemon *daemon, GHashTable *fds);
/* What has been stored stays there, for the next worker. */
void server_free(struct server *server);
/* Call it from the watch of a listener. */
void server_accept(struct server *server, int listener);
/* Takes the connections that wait on the listener, and serves what has arrived on all. */
void server_drain(struct server *server, int listener);
/* Whether a connection is a runtime's, or may turn out to be. */
bool server_has_handovers(const struct server *server);
