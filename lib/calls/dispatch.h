#pragma once

#include "notify/channel.h"

/* The watch_fn of a channel: receives one call, and answers or holds it. Takes the lock. */
void calls_serve(void *channel, uint32_t events);
/* For a call that is in the slot already. */
void calls_handle(struct channel *channel, struct slot *slot);
/* Answers the calls that an earlier supervisor had received, if that is still to do. */
void calls_resume(struct b4ns_container *container);
