#pragma once

#include "model/verdict.h"
#include "notify/call.h"

/* A container's connections to other nodes that are being made. */
struct dials;

struct dials *dials_new(struct b4ns_container *container);
void dials_free(struct dials *dials);

/*
 * For a connect that the verdict keeps in the container. If it may lead to another node, takes it
 * over, sets the reply and returns true.
 */
bool overlay_dial(struct call *call, const struct b4ns_verdict *verdict, struct reply *reply);
