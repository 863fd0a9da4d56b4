#pragma once

#include "daemon.h"

/* Takes a client's socket, and writes a response to it with a line for each new connection. */
void events_add_reader(struct daemon *daemon, int fd);
void events_close(struct daemon *daemon);
