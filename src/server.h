#pragma once

#include "daemon.h"

struct server *server_new(struct daemon *daemon);
/* Call it from the watch of a listener. nerdctl_id, which may be NULL, is passed on to admit(). */
void server_accept(struct server *server, int listener, const char *nerdctl_id);
/* Takes the hand-overs that have been sent, here too unless it is -1, and closes all else. */
void server_finish(struct server *server, int listener);
