#pragma once

#include "container.h"

struct relay;

/* Takes both sockets. The server's may still be connecting. */
void relay_start(struct b4ns_container *container, int *client, int *server);
void relay_free(struct relay *relay);
void relays_resume(struct b4ns_container *container);
