#pragma once

#include "ports/table.h"

/* A listening socket of ours, whose connections are relayed to a listener of the program's. */
struct forwarder;

/* In the container, for a switched listener. Takes *fd. These log a failure and return NULL. */
struct forwarder *forwarder_new_inner(struct listener *listener, int *fd);
/* On the host. If diverted is not 0, it takes the traffic of that many switched listeners there. */
struct forwarder *forwarder_new_host(struct listener *listener, const struct binding *host,
				     unsigned int diverted);
void forwarder_free(struct forwarder *forwarder);

bool forwarder_is_on(const struct forwarder *gate, const struct binding *host);
bool forwarder_is_for(const struct forwarder *gate, const struct binding *host,
		      unsigned int diverted);
/* A shut inner refuses connections, and still holds its port. */
void forwarder_shut(struct forwarder *inner);
int forwarder_reopen(struct forwarder *inner);

/* For a connection that we have accepted and cannot give to the program. May take *client. */
void forwarder_queue_again(const struct listener *listener, int *client,
			   const struct address *dialled, const struct address *caller);
