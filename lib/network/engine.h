#pragma once

#include "policy/decide.h"
#include "sys/loop.h"

/* The namespace at the other end of a container's veth, where the engine has its bridges. */
struct engine;
struct routes;

/* By the id that these routes' namespace has for it. NULL if it is the host's, or out of reach. */
struct engine *engine_find(struct loop *loop, struct routes *routes, int id);
void engine_release(struct engine *engine);
/* How the engine's namespace passes on what a container sends to this address. */
struct hop engine_hop(struct engine *engine, const struct in6_addr *ip);
