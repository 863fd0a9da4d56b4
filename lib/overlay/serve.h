#pragma once

#include "model/container.h"
#include "overlay/exchange.h"

/* A context's side of the connections that other nodes switch. */
struct overlay;

struct overlay *overlay_new(struct b4ns_context *context);
void overlay_free(struct overlay *overlay);

/* Takes up the key and listens on its ports, as soon as they are free. With NULL, stops both. */
void overlay_set_key(struct overlay *overlay, const struct overlay_key *key);
/* Any thread may call these. */
bool overlay_get_key(struct overlay *overlay, struct overlay_key *key);
/* Brings it up to date with the container's listeners on a port. */
void overlay_advertise(struct b4ns_container *container, uint16_t port);
void overlay_forget_container(struct b4ns_container *container);
