#pragma once

#include "datagrams/batch.h"
#include "model/container.h"

struct flows;

/* Returns a new socket that is connected to the server, or a negative errno. */
typedef int (*flow_dial_fn)(void *data, const struct address *dialled,
			    const struct address *caller);
typedef bool (*flow_test_fn)(void *data, const struct address *caller);

/* Relays what comes to fd, which is borrowed. Returns NULL and sets errno on failure. */
struct flows *flows_new(struct b4ns_container *container, struct datagrams *shared, int fd,
			flow_dial_fn dial, void *data);
void flows_free(struct flows *flows);
/* The clients that fail the test, or without one all of them, are dialled for anew. */
void flows_keep_if(struct flows *flows, flow_test_fn test);
