#pragma once

#include "notify/call.h"

/* A new socket of the container's, of the call's kind, as the caller would make it. */
int switch_back_make_socket(struct call *call);
/* Swaps the call's closed host socket for one of the container's. Returns 0 or a negative errno. */
int switch_back(struct call *call);
/* For a switched listener that is going back: frees its port in the container. */
void switch_back_retire_listener(struct call *call, const struct record *record);
