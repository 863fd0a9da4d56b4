#pragma once

#include "peers/listener.h"

/* A listening socket of ours, whose connections are relayed to a listener of the program's. */
struct entrance;

/* In the container, for a switched listener. Takes *fd. These log a failure and return NULL. */
struct entrance *entrance_new_door(struct listener *listener, int *fd);
/* On the host. If diverted is not 0, it takes the traffic of that many switched listeners there. */
struct entrance *entrance_new_gate(struct listener *listener, const struct binding *host,
				   unsigned int diverted);
void entrance_free(struct entrance *entrance);

bool entrance_is_on(const struct entrance *gate, const struct binding *host);
bool entrance_is_gate_for(const struct entrance *gate, const struct binding *host,
			  unsigned int diverted);
/* A shut door refuses connections, and still holds its port. */
void entrance_shut(struct entrance *door);
int entrance_reopen(struct entrance *door);
