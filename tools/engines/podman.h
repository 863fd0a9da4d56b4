#pragma once

#include "wrapper.h"

/* A prepare_fn. */
bool podman_prepare(struct start *start, GError **error);
/* The same as a precreate hook: config.json from stdin to stdout. */
int podman_precreate(enum scope scope);
/* Hooks that those add for the runtime. */
int podman_await_ports(void);
int podman_refuse(const char *message);
