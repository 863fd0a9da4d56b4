#pragma once

#include <stdbool.h>

/* The precreate hook: config.json from stdin to stdout. */
int podman_precreate(bool always);
/* Hooks that it adds for the runtime. */
int podman_await_ports(void);
int podman_refuse(const char *message);
